use clap::Args;
use odek_proto::v1::SpendingRequest;
use odek_proto::v1::spending_client::SpendingClient;

use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Usage {
    /// How many days to cover, today included
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u32,
    #[command(flatten)]
    report: Report,
}

impl Usage {
    pub async fn execute(self) -> Result<(), CtlError> {
        let request = SpendingRequest { caller: Some(caller()?), days: self.days };
        let mut daemon = Connection::open().await?;
        let found = daemon.call(async |to| SpendingClient::new(to).report(request.clone()).await).await?;
        found.quotas.iter().filter_map(|quota| quota.error.as_deref()).for_each(render::complain);
        self.report.print(&found, render::spending(&found))
    }
}

#[derive(Args)]
pub(super) struct Stats {
    /// Only by this
    #[arg(long, value_parser = ["day", "model", "profile", "job"])]
    by: Option<String>,
    #[command(flatten)]
    period: Usage,
}

impl Stats {
    pub async fn execute(self) -> Result<(), CtlError> {
        let request = SpendingRequest { caller: Some(caller()?), days: self.period.days };
        let mut found = Connection::open()
            .await?
            .call(async |to| SpendingClient::new(to).group(request.clone()).await)
            .await?;
        let groups = [
            ("day", &mut found.days),
            ("model", &mut found.models),
            ("profile", &mut found.profiles),
            ("job", &mut found.jobs),
        ];
        groups
            .into_iter()
            .filter(|(name, _)| self.by.as_ref().is_some_and(|by| by != name))
            .for_each(|(_, group)| group.clear());
        self.period.report.print(&found, render::stats(&found))
    }
}
