//! Where each loop stands.

use std::path::PathBuf;

use odek_core::Time;
use odek_store::Store;
use serde::Serialize;

use super::plan::Plan;
use super::{Budget, Spent, steps};
use crate::state::{Book, Place};
use crate::{LoopError, LoopName, Loops};

#[derive(Default, Serialize)]
pub struct Listed {
    pub slug: String,
    /// Empty if its history cannot be read.
    pub root: PathBuf,
    /// `work`, `watch`, or `manual` for one that only `odek state` has touched.
    pub kind: &'static str,
    /// The state's, or `damaged`.
    pub status: &'static str,
    pub iteration: u32,
    pub planned_iterations: u32,
    pub step: Option<String>,
    /// Why it is not running.
    pub cause: Option<String>,
    /// What the check or the reviewer last said.
    pub feedback: Option<String>,
    /// Its current or last run's.
    pub session_id: Option<String>,
    pub lease_expires_at: Option<Time>,
    pub budget: Budget,
    pub spent: Spent,
    /// Where its files are.
    pub state_folder: PathBuf,
}

impl Listed {
    fn read(place: Place, store: &Store) -> Result<Self, LoopError> {
        let book = Book::open(place)?;
        let (state, plan) = (book.state()?.clone(), Plan::read(&book.place)?);
        Ok(Self {
            kind: plan.as_ref().map_or("manual", |plan| if plan.watch { "watch" } else { "work" }),
            status: state.status.into(),
            session_id: steps::current_session(&state, plan.as_ref()),
            spent: Spent::by(&book, plan.as_ref(), store)?,
            budget: plan.map(|plan| plan.budget).unwrap_or_default(),
            slug: state.slug,
            root: state.root,
            iteration: state.current_iteration,
            planned_iterations: state.planned_iterations,
            step: state.last_completed_step,
            cause: state.blocking_cause,
            feedback: state.feedback,
            lease_expires_at: state.lease.map(|lease| lease.expires_at),
            state_folder: book.place.folder(),
        })
    }

    fn damaged(place: Place, error: &LoopError) -> Self {
        let (slug, state_folder, cause) = (place.name.slug.clone(), place.folder(), Some(error.to_string()));
        let root = Book::open_history(place).ok().and_then(|book| Some(book.latest()?.root.clone()));
        Self {
            slug,
            root: root.unwrap_or_default(),
            status: "damaged",
            cause,
            state_folder,
            ..Self::default()
        }
    }
}

impl Loops {
    pub async fn show(&self, name: LoopName) -> Result<Listed, LoopError> {
        let place = self.place(name)?;
        self.off_thread(move |store| Listed::read(place, store)).await
    }

    /// Those of all projects. One that is damaged does not hide the others.
    pub async fn list(&self) -> Result<Vec<Listed>, LoopError> {
        let home = self.service.home().path().to_owned();
        self.off_thread(move |store| {
            let read = |place: Place| {
                Listed::read(place.clone(), store).unwrap_or_else(|error| Listed::damaged(place, &error))
            };
            let mut all: Vec<_> = Place::all(&home).into_iter().map(read).collect();
            all.sort_by(|one, other| (&one.root, &one.slug).cmp(&(&other.root, &other.slug)));
            Ok(all)
        })
        .await
    }
}
