use odek_proto::v1::BackgroundJob;

use super::table::{or_blank, table};

pub(crate) fn background_jobs(jobs: &[BackgroundJob]) -> String {
    if jobs.is_empty() {
        return "There are no background jobs; `odek schedule list` shows the scheduled ones.".into();
    }
    let rows = jobs.iter().cloned().map(|job| {
        [job.id, job.status, or_blank(job.exit_code), job.seconds.to_string(), job.session_id, job.command]
    });
    table(["ID", "STATUS", ">CODE", ">SECONDS", "SESSION", "COMMAND"], rows)
}
