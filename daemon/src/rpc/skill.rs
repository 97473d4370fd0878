use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use odek_proto::v1::skill_change::Action;
use odek_proto::v1::skills_server::Skills;
use odek_proto::v1::{self, SkillChange, SkillExport, SkillImport, SkillSelector};
use odek_recall::Listed;
use odek_service::{Review, ServiceError, SkillAction};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Skills for Handlers {
    type ListStream = Streamed<v1::Skill>;

    async fn list(&self, request: Request<v1::Caller>) -> Answer<Self::ListStream> {
        let all = self
            .service
            .skills(convert::caller(Some(request.into_inner()), None)?)
            .await
            .map_err(convert::status)?;
        Ok(Response::new(stream::iter(all.into_iter().map(skill).map(Ok)).boxed()))
    }

    async fn view(&self, request: Request<SkillSelector>) -> Answer<v1::SkillText> {
        let SkillSelector { caller, name } = request.into_inner();
        let (listed, text, files) =
            self.service.skill(convert::caller(caller, None)?, name).await.map_err(convert::status)?;
        Ok(Response::new(v1::SkillText { skill: Some(skill(listed)), text, files: convert::paths(files) }))
    }

    async fn change(&self, request: Request<SkillChange>) -> Answer<v1::SkillPath> {
        let action = match request.get_ref().action() {
            Action::Unspecified => return Err(Status::invalid_argument("name an action")),
            Action::Enable => SkillAction::Enable,
            Action::Disable => SkillAction::Disable,
            Action::Promote => SkillAction::Promote,
            Action::Delete => SkillAction::Delete,
        };
        let SkillSelector { caller, name } = request.into_inner().skill.unwrap_or_default();
        path(self.service.change_skill(convert::caller(caller, None)?, name, action).await)
    }

    async fn export(&self, request: Request<SkillExport>) -> Answer<v1::SkillPath> {
        let SkillExport { skill, folder } = request.into_inner();
        let SkillSelector { caller, name } = skill.unwrap_or_default();
        path(self.service.export_skill(convert::caller(caller, None)?, name, folder.as_ref()).await)
    }

    async fn review(&self, request: Request<SkillImport>) -> Answer<v1::SkillReview> {
        let SkillImport { caller, source, basic, .. } = request.into_inner();
        let reviewed = self.service.review_skill(convert::caller(caller, None)?, &source, basic).await;
        let Review { name, description, files, risk, findings, digest } =
            reviewed.map_err(convert::status)?;
        let risk = risk.map(|risk| <&str>::from(risk).into());
        Ok(Response::new(v1::SkillReview {
            name,
            description,
            files: convert::paths(files),
            risk,
            findings,
            digest,
        }))
    }

    async fn import(&self, request: Request<SkillImport>) -> Answer<SkillSelector> {
        let SkillImport { caller, source, digest, .. } = request.into_inner();
        let name = self
            .service
            .import_skill(convert::caller(caller, None)?, &source, digest)
            .await
            .map_err(convert::status)?;
        Ok(Response::new(SkillSelector { caller: None, name }))
    }
}

fn path(found: Result<PathBuf, ServiceError>) -> Answer<v1::SkillPath> {
    Ok(Response::new(v1::SkillPath { path: found.map_err(convert::status)?.display().to_string() }))
}

fn skill(Listed { name, description, state, origin, path, auto_load, reason }: Listed) -> v1::Skill {
    let [state, origin] = [<&str>::from(state), origin.into()].map(str::to_owned);
    v1::Skill { name, description, state, origin, path: path.display().to_string(), auto_load, reason }
}
