use std::path::PathBuf;
use std::str::FromStr;

use odek_loops::{
    Actor, Attestation, Budget, Listed, LoopError, LoopName, NewLoop, Opening, Progress, Repair, Spent, State,
};
use odek_policy::Redactor;
use odek_proto::v1::loop_state_request::{Open, Record, Verb};
use odek_proto::v1::loops_server::Loops;
use odek_proto::v1::{
    self, Empty, LoopList, LoopReview, LoopReviewRequest, LoopState, LoopStateRequest, StartLoopRequest,
};
use tonic::{Code, Request, Response, Status};

use super::{Answer, Handlers, convert};

/// A status travels in a header, and a header that is too long ends the connection.
const MESSAGE_CHARACTERS: usize = 1200;

#[tonic::async_trait]
impl Loops for Handlers {
    async fn start(&self, request: Request<StartLoopRequest>) -> Answer<v1::Loop> {
        let request = request.into_inner();
        let v1::LoopBudget { max_input_tokens, max_output_tokens, max_cost_usd } =
            request.budget.unwrap_or_default();
        let new = NewLoop {
            contract: request.contract.map(PathBuf::from),
            goal: request.goal,
            watch: request.watch,
            check: request.check,
            network: request.network,
            every_seconds: request.every_seconds,
            iterations: request.iterations,
            lease_seconds: request.lease_seconds,
            budget: Budget { max_input_tokens, max_output_tokens, max_cost_usd },
            reviewer_provider: request.reviewer_provider,
            reviewer_model: request.reviewer_model,
            deliver: request.deliver,
        };
        let caller = convert::caller(request.caller, request.options)?;
        answer(self.loops.launch(caller, name(request.name), new).await.map(listed))
    }

    async fn list(&self, _: Request<Empty>) -> Answer<LoopList> {
        answer(self.loops.list().await.map(|all| LoopList { loops: all.into_iter().map(listed).collect() }))
    }

    async fn stop(&self, request: Request<v1::LoopName>) -> Answer<v1::Loop> {
        answer(self.loops.stop(name(Some(request.into_inner()))).await.map(listed))
    }

    async fn wait(&self, request: Request<v1::LoopName>) -> Answer<v1::Loop> {
        answer(self.loops.wait(name(Some(request.into_inner()))).await.map(listed))
    }

    async fn remove(&self, request: Request<v1::LoopName>) -> Answer<Empty> {
        answer(self.loops.remove(name(Some(request.into_inner()))).await.map(|()| Empty {}))
    }

    async fn state(&self, request: Request<LoopStateRequest>) -> Answer<LoopState> {
        let state = answer(self.change_state(request.into_inner()).await)?.into_inner();
        Ok(Response::new(LoopState { json: document(serde_json::to_string(&state))? }))
    }

    async fn review(&self, request: Request<LoopReviewRequest>) -> Answer<LoopReview> {
        let request = request.into_inner();
        let caller = convert::caller(request.caller, request.options)?;
        answer(self.loops.review(caller, name(request.name)).await.map(|reviewed| LoopReview {
            reviewer_session_id: reviewed.reviewer_session_id,
            reviewer_verdict: <&str>::from(reviewed.reviewer_verdict).into(),
            text: reviewed.text,
        }))
    }
}

impl Handlers {
    async fn change_state(&self, request: LoopStateRequest) -> Result<State, LoopError> {
        let actor = Actor { action_id: request.action_id, session_id: request.session_id };
        let (loops, name) = (&self.loops, name(request.name));
        match request.verb {
            None | Some(Verb::Inspect(_)) => loops.inspect(name).await,
            Some(Verb::Init(open)) => loops.init(name, actor, opening(open)).await,
            Some(Verb::Migrate(it)) => {
                let (opening, from) = (opening(it.open.unwrap_or_default()), it.from.map(PathBuf::from));
                loops.migrate(name, actor, opening, from, it.approved).await
            }
            Some(Verb::Resume(it)) => {
                loops.resume(name, actor, it.contract.map(PathBuf::from), it.lease_seconds).await
            }
            Some(Verb::Record(Record { iteration, completed_step, blocking_cause, status })) => {
                let status = status.map(|status| parsed("status", &status)).transpose()?;
                let progress = Progress { iteration, completed_step, blocking_cause, status, feedback: None };
                loops.record(name, actor, progress).await
            }
            Some(Verb::Release(_)) => loops.release(name, actor).await,
            Some(Verb::Attest(it)) => {
                let claim = Attestation {
                    reviewer_verdict: parsed("verdict", &it.reviewer_verdict)?,
                    reviewer_session_id: it.reviewer_session_id,
                    reviewer_agent: it.reviewer_agent,
                };
                loops.attest_review(name, claim).await
            }
            Some(Verb::Repair(it)) => {
                loops
                    .repair(name, Repair { release_lock: it.release_lock, truncate_tail: it.truncate_tail })
                    .await
            }
        }
    }
}

fn parsed<T: FromStr>(kind: &str, text: &str) -> Result<T, LoopError> {
    text.parse().map_err(|_| LoopError::Invalid(format!("`{text}` is no {kind}")))
}

fn name(name: Option<v1::LoopName>) -> LoopName {
    let v1::LoopName { root, slug } = name.unwrap_or_default();
    LoopName { root: root.into(), slug }
}

fn opening(Open { contract, git_baseline, planned_iterations }: Open) -> Opening {
    Opening { contract: contract.into(), git_baseline, planned_iterations }
}

fn listed(it: Listed) -> v1::Loop {
    let Budget { max_input_tokens, max_output_tokens, max_cost_usd } = it.budget;
    let Spent { input_tokens, output_tokens, cost_usd } = it.spent;
    v1::Loop {
        slug: it.slug,
        root: it.root.display().to_string(),
        kind: it.kind.into(),
        status: it.status.into(),
        iteration: it.iteration,
        planned_iterations: it.planned_iterations,
        step: it.step,
        cause: it.cause,
        feedback: it.feedback,
        session_id: it.session_id,
        lease_expires_at: it.lease_expires_at.map(convert::time),
        budget: Some(v1::LoopBudget { max_input_tokens, max_output_tokens, max_cost_usd }),
        spent: Some(v1::LoopSpent { input_tokens, output_tokens, cost_usd }),
        state_folder: it.state_folder.display().to_string(),
    }
}

fn answer<T>(result: Result<T, LoopError>) -> Answer<T> {
    result.map(Response::new).map_err(|error| match error {
        LoopError::Service(error) => convert::status(*error),
        LoopError::Invalid(_) => refusal(Code::InvalidArgument, &error),
        LoopError::Missing { .. } => refusal(Code::NotFound, &error),
        LoopError::Exists(_) => refusal(Code::AlreadyExists, &error),
        LoopError::Io { .. } => refusal(Code::Internal, &error),
        _ => refusal(Code::FailedPrecondition, &error),
    })
}

pub(super) fn refusal(code: Code, error: &dyn std::error::Error) -> Status {
    let message = error.to_string();
    Status::new(
        code,
        Redactor::default().redact(&message).chars().take(MESSAGE_CHARACTERS).collect::<String>(),
    )
}

pub(super) fn document(json: serde_json::Result<String>) -> Result<String, Status> {
    json.map_err(|error| refusal(Code::Internal, &error))
}
