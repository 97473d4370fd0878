//! Brings the journal, and through it the model, up to date on the session's background jobs.

use odek_core::{JobExit, JobNews, Record};
use odek_store::StoreError;

use super::Driver;

impl Driver {
    /// Says whether that added a record. A hint cannot go between a call and its result, or after the answer.
    pub(super) fn note_jobs(&mut self, can_tell: bool) -> Result<bool, StoreError> {
        let (jobs, settings) = self.toolbox.jobs();
        let mut news = jobs.take_news(can_tell);
        let has_news = |id: &str| news.iter().any(|(news, _)| is_exit_of(news, id));
        let lost = self.journal.session().jobs.iter().filter(|id| can_tell && jobs.state(id).is_none());
        let lost: Vec<_> = lost.filter(|id| !has_news(id)).cloned().collect();
        news.extend(
            lost.into_iter().map(|job_id| (JobNews::Exited(JobExit { job_id, ..JobExit::default() }), true)),
        );
        if news.is_empty() {
            return Ok(false);
        }
        let hints = news.iter().filter_map(|news| match news {
            (JobNews::Exited(exit), true) if settings.tells() => Some(Record::Hint(exit.hint())),
            _ => None,
        });
        let hints: Vec<_> = hints.collect();
        self.journal.append(news.into_iter().map(|(news, _)| Record::Job(news)).chain(hints)).map(|()| true)
    }

    /// Ends what the run has left running, but for the jobs of a session that lasts.
    pub(super) async fn leave_berth(&mut self, has_succeeded: bool) -> Result<(), StoreError> {
        let id = self.journal.session().header.id.clone();
        let before = self.toolbox.jobs().0.running();
        let running = self.berths.leave(&id, has_succeeded).await;
        let is_over = self.berths.get(&id).is_none();
        let news = self.toolbox.jobs().0.take_news(is_over).into_iter().map(|(news, _)| Record::Job(news));
        let notice = match (running, before) {
            (1.., _) => Some(format!("background jobs still running: {running}; `odek jobs` lists them")),
            (_, 1..) if is_over => {
                Some(format!("background jobs stopped with the run: {before}; --session keeps them"))
            }
            _ => None,
        };
        let notice = notice.map(Record::Notice);
        let records: Vec<_> = news.chain(notice).collect();
        if records.is_empty() { Ok(()) } else { self.journal.append(records) }
    }
}

fn is_exit_of(news: &JobNews, id: &str) -> bool {
    matches!(news, JobNews::Exited(exit) if exit.job_id == id)
}
