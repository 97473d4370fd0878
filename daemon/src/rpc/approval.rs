use chrono::TimeDelta;
use odek_core::{Choice, Header, Question};
use odek_proto::v1::approvals_server::Approvals;
use odek_proto::v1::{
    self, AnswerRequest, Answered, Empty, GrantList, Questions, RevokeRequest, answer_request,
};
use odek_store::Grant;
use tonic::{Request, Response};

use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Approvals for Handlers {
    async fn list(&self, _: Request<Empty>) -> Answer<Questions> {
        let pending = self.service.questions().await.map_err(convert::status)?.into_iter();
        Ok(Response::new(Questions {
            questions: pending.map(|pending| question(pending.question, &pending.header)).collect(),
        }))
    }

    async fn answer(&self, request: Request<AnswerRequest>) -> Answer<Answered> {
        let request = request.into_inner();
        let choice = match request.choice() {
            answer_request::Choice::Deny => Choice::Deny,
            answer_request::Choice::Once => Choice::Once,
            answer_request::Choice::Trust => Choice::Trust,
            answer_request::Choice::Always => Choice::Always,
        };
        let lasting = i64::try_from(request.seconds)
            .ok()
            .filter(|seconds| *seconds > 0)
            .and_then(TimeDelta::try_seconds);
        let answered =
            self.service.answer(convert::caller(request.caller, None)?, &request.id, choice, lasting).await;
        let odek_service::Answered { session_id, grant: granted, not_resumed } =
            answered.map_err(convert::status)?;
        let warning = not_resumed.map(|error| {
            format!("the answer is kept, but the run needs `odek resume {session_id}`: {error}")
        });
        Ok(Response::new(Answered { session_id, grant: granted.map(grant), warning }))
    }

    async fn grants(&self, _: Request<Empty>) -> Answer<GrantList> {
        Ok(Response::new(GrantList {
            grants: self.service.grants().map_err(convert::status)?.into_iter().map(grant).collect(),
        }))
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Answer<v1::Grant> {
        Ok(Response::new(grant(self.service.revoke(&request.get_ref().id).map_err(convert::status)?)))
    }
}

pub(super) fn question(question: Question, header: &Header) -> v1::Question {
    v1::Question {
        id: question.id,
        session_id: header.id.clone(),
        workspace: header.workspace.display().to_string(),
        tool: question.tool,
        call: question.shown,
        purpose: question.purpose,
        choices: question.choices,
        class: question.class,
        reason: question.reason,
        rights: question.needs.leave.rights(),
        sandboxed: question.needs.sandboxed,
        trust: question.trust.map(|permit| permit.to_string()),
        always: question.always.map(|permit| permit.to_string()),
        expires_at: convert::time(question.expires),
    }
}

fn grant(grant: Grant) -> v1::Grant {
    v1::Grant {
        scope: odek_service::scope(&grant),
        id: grant.id,
        workspace: grant.workspace.display().to_string(),
        created_at: convert::time(grant.created),
        expires_at: grant.expires.map(convert::time),
    }
}
