//! What the searches of sessions, memory and knowledge share.

use clap::Args;
use odek_proto::v1::{Hits, Query};

use crate::CtlError;
use crate::connection::caller;
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Search {
    /// Any words, in any script
    #[arg(required = true)]
    query: Vec<String>,
    /// How many hits
    #[arg(long, default_value_t = 10)]
    limit: u32,
}

impl Search {
    pub fn request(&self, chat: Option<String>) -> Result<Query, CtlError> {
        Ok(Query { caller: Some(caller()?), query: self.query.join(" "), limit: self.limit, chat })
    }
}

pub(super) fn show(Hits { hits, warnings }: &Hits, report: &Report) -> Result<(), CtlError> {
    warnings.iter().for_each(|warning| render::complain(warning));
    report.print(hits, render::recall::hits(hits))
}
