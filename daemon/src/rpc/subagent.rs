use std::sync::Arc;

use futures_util::{StreamExt, stream};
use odek_proto::v1::subagents_server::Subagents;
use odek_proto::v1::{SubagentLine, SubagentRequest};
use odek_service::Assignment;
use serde_json::json;
use tokio::sync::mpsc;
use tonic::{Request, Response};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Subagents for Handlers {
    type RunStream = Streamed<SubagentLine>;

    async fn run(&self, request: Request<SubagentRequest>) -> Answer<Self::RunStream> {
        let SubagentRequest {
            caller,
            goal,
            task_file,
            context,
            timeout_seconds,
            max_iterations,
            parent_session,
        } = request.into_inner();
        let given = Assignment {
            task: task_file.ok_or(goal),
            context,
            timeout_seconds,
            max_iterations,
            parent_session,
        };
        let (caller, service, (sender, mut steps)) =
            (convert::caller(caller, None)?, Arc::clone(&self.service), mpsc::unbounded_channel());
        let working = tokio::spawn(async move { service.subagent(caller, given, sender).await });
        let steps = stream::poll_fn(move |context| steps.poll_recv(context))
            .map(|step| Ok(SubagentLine { json: step.to_string(), exit_code: None }));
        let report = stream::once(async {
            let report = working.await.map_err(convert::status)?;
            Ok(SubagentLine { json: json!(report).to_string(), exit_code: Some(report.exit_code.into()) })
        });
        Ok(Response::new(steps.chain(report).boxed()))
    }
}
