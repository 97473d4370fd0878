//! What a journal keeps of a background job. Its command and output are not among that.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobNews {
    Started { job_id: String, command_sha256: String, timeout_s: u64 },
    Exited(JobExit),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobExit {
    pub job_id: String,
    pub status: JobStatus,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    pub output_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStatus {
    Running,
    /// With code 0.
    Exited,
    Failed,
    Timeout,
    Killed,
    /// It went with its daemon or its sandbox.
    #[default]
    Unknown,
}

impl JobExit {
    /// For the model.
    pub fn hint(&self) -> String {
        let how = match (self.status, self.exit_code) {
            (JobStatus::Unknown, _) => "is gone, with its outcome unknown".to_owned(),
            (JobStatus::Killed, _) => "was stopped".to_owned(),
            (JobStatus::Timeout, _) => "ran out of time; bg_output has its output".to_owned(),
            (_, Some(code)) => format!("exited with code {code}; bg_output has its output"),
            (_, None) => "was killed by a signal; bg_output has its output".to_owned(),
        };
        format!("Background job {} {how}.", self.job_id)
    }
}
