use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use odek_proto::v1::loop_state_request::{self as wire, Attest, Migrate, Open, Record, Repair, Resume};
use odek_proto::v1::loops_client::LoopsClient;
use odek_proto::v1::{Empty, LoopName, LoopReviewRequest, LoopStateRequest};
use serde_json::Value;

use super::exit_code;
use super::loops::{Model, absolute};
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::Report;

#[derive(Args)]
pub(super) struct State {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Approve a contract, and open a loop for it
    Init {
        #[command(flatten)]
        acting: Acting,
        #[command(flatten)]
        opening: Opening,
    },
    /// Check the contract and take the lease, or renew your own
    Resume {
        #[command(flatten)]
        acting: Acting,
        /// The contract [default: where it was]
        #[arg(long, value_name = "FILE")]
        contract: Option<PathBuf>,
        /// How long the lease lasts [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = odek_proto::seconds)]
        lease: Option<u32>,
    },
    /// Note progress, under your lease
    Record {
        #[command(flatten)]
        acting: Acting,
        /// It cannot fall, or pass the plan
        #[arg(long, value_name = "N")]
        iteration: u32,
        /// What is done, or `null`
        #[arg(long, value_name = "TEXT")]
        completed_step: Option<String>,
        /// What is in the way, or `null`
        #[arg(long, value_name = "TEXT")]
        blocking_cause: Option<String>,
        /// `completed` needs an attested APPROVE of the files as they are
        #[arg(long, value_parser = ["approved", "running", "paused", "blocked", "completed"])]
        status: Option<String>,
    },
    /// Give up your lease
    Release(Acting),
    /// Print the state
    Inspect(Named),
    /// Run a reviewer on the files as they are; the exit code is 1 unless it approves
    Review {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        model: Model,
    },
    /// Enter a reviewer's verdict, which its journal must bear out
    AttestReview {
        #[command(flatten)]
        named: Named,
        /// As `odek state review` has printed it
        #[arg(long, value_name = "ID")]
        reviewer_session_id: String,
        /// Only `reviewer` counts
        #[arg(long, value_name = "NAME", default_value = "reviewer")]
        reviewer_agent: String,
        /// What it has said
        #[arg(long, value_name = "VERDICT", value_parser = ["APPROVE", "REQUEST_CHANGES", "BLOCKED"])]
        reviewer_verdict: String,
    },
    /// Rebuild the snapshot from the history
    Repair {
        #[command(flatten)]
        named: Named,
        /// Take the lease from whoever has it
        #[arg(long)]
        release_lock: bool,
        /// Drop a last line that is cut short
        #[arg(long)]
        truncate_tail: bool,
    },
    /// Open a loop where a snapshot in an older format has left off
    Migrate {
        #[command(flatten)]
        acting: Acting,
        #[command(flatten)]
        opening: Opening,
        /// The snapshot [default: ROOT/.opencode/loops/SLUG.json, if there is one]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Must be `approved`: you approve the contract anew
        #[arg(long, value_name = "STATUS")]
        approval_status: Option<String>,
    },
}

#[derive(Args)]
struct Named {
    /// The project's folder
    #[arg(long, value_name = "PATH")]
    root: PathBuf,
    /// The loop's name
    #[arg(long, value_name = "NAME")]
    slug: String,
}

#[derive(Args)]
struct Acting {
    #[command(flatten)]
    named: Named,
    /// Who acts
    #[arg(long, value_name = "ID")]
    session_id: String,
    /// Names this action, so that sending it again changes nothing
    #[arg(long, value_name = "ID")]
    action_id: String,
}

#[derive(Args)]
struct Opening {
    /// A file that says what must be true at the end
    #[arg(long, value_name = "FILE")]
    contract: PathBuf,
    /// The commit that the work starts from
    #[arg(long, value_name = "COMMIT")]
    git_baseline: Option<String>,
    /// From 1 to 6
    #[arg(long, value_name = "N")]
    planned_iterations: Option<u32>,
}

impl Named {
    fn name(self) -> Result<Option<LoopName>, CtlError> {
        Ok(Some(LoopName { root: absolute(&self.root)?, slug: self.slug }))
    }

    fn request(self, verb: wire::Verb) -> Result<LoopStateRequest, CtlError> {
        Ok(LoopStateRequest { name: self.name()?, verb: Some(verb), ..Default::default() })
    }
}

impl Acting {
    fn request(self, verb: wire::Verb) -> Result<LoopStateRequest, CtlError> {
        Ok(LoopStateRequest {
            session_id: self.session_id,
            action_id: self.action_id,
            ..self.named.request(verb)?
        })
    }
}

impl Opening {
    fn open(self) -> Result<Open, CtlError> {
        let Self { contract, git_baseline, planned_iterations } = self;
        Ok(Open { contract: absolute(&contract)?, git_baseline, planned_iterations })
    }
}

impl State {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let path = |path: Option<PathBuf>| path.as_deref().map(absolute).transpose();
        let request = match self.verb {
            Verb::Review { named, model } => return review(named, model, &self.report).await,
            Verb::Inspect(named) => named.request(wire::Verb::Inspect(Empty {})),
            Verb::Init { acting, opening } => acting.request(wire::Verb::Init(opening.open()?)),
            Verb::Resume { acting, contract, lease } => {
                acting.request(wire::Verb::Resume(Resume { contract: path(contract)?, lease_seconds: lease }))
            }
            Verb::Record { acting, iteration, completed_step, blocking_cause, status } => {
                let [completed_step, blocking_cause] =
                    [completed_step, blocking_cause].map(|text| text.filter(|text| text != "null"));
                acting.request(wire::Verb::Record(Record {
                    iteration,
                    completed_step,
                    blocking_cause,
                    status,
                }))
            }
            Verb::Release(acting) => acting.request(wire::Verb::Release(Empty {})),
            Verb::AttestReview { named, reviewer_session_id, reviewer_agent, reviewer_verdict } => named
                .request(wire::Verb::Attest(Attest {
                    reviewer_session_id,
                    reviewer_agent,
                    reviewer_verdict,
                })),
            Verb::Repair { named, release_lock, truncate_tail } => {
                named.request(wire::Verb::Repair(Repair { release_lock, truncate_tail }))
            }
            Verb::Migrate { acting, opening, from, approval_status } => {
                let approved = approval_status.is_some_and(|status| status == "approved");
                acting.request(wire::Verb::Migrate(Migrate {
                    open: Some(opening.open()?),
                    from: path(from)?,
                    approved,
                }))
            }
        }?;
        let mut daemon = Connection::open().await?;
        let state =
            document(&daemon.call(async |to| LoopsClient::new(to).state(request.clone()).await).await?.json)?;
        self.report.print(&state, format!("{state:#}")).map(|()| ExitCode::SUCCESS)
    }
}

async fn review(named: Named, model: Model, report: &Report) -> Result<ExitCode, CtlError> {
    let request =
        LoopReviewRequest { caller: Some(caller()?), options: Some(model.options()), name: named.name()? };
    let mut daemon = Connection::open().await?;
    let review = daemon.call(async |to| LoopsClient::new(to).review(request.clone()).await).await?;
    report
        .print(&review, format!("{}\n\nReviewer's session: {}", review.text, review.reviewer_session_id))?;
    Ok(exit_code(review.reviewer_verdict == "APPROVE"))
}

/// JSON that the daemon has sent as text.
pub(super) fn document(json: &str) -> Result<Value, CtlError> {
    serde_json::from_str(json).map_err(|error| CtlError::Output(error.into()))
}
