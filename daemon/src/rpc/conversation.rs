use chrono::Utc;
use odek_proto::v1::conversations_server::Conversations;
use odek_proto::v1::{
    self, Empty, Opened, RunSelector, SlashCommand, SlashRequest, SlashResponse, SteerRequest, Typed, Wake,
};
use odek_service::slash::{COMMANDS, Seat, Then};
use odek_store::Store;
use tonic::{Request, Response};

use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Conversations for Handlers {
    async fn open(&self, _: Request<Empty>) -> Answer<Opened> {
        let commands = COMMANDS.iter().map(|&(name, arguments, meaning)| SlashCommand {
            name: name.into(),
            arguments: arguments.into(),
            meaning: meaning.into(),
        });
        Ok(Response::new(Opened { commands: commands.collect(), history: self.service.history() }))
    }

    async fn remember(&self, request: Request<Typed>) -> Answer<Empty> {
        let Typed { caller, line } = request.into_inner();
        self.service.remember(convert::caller(caller, None)?, &line).map_err(convert::status)?;
        Ok(Response::new(Empty {}))
    }

    async fn describe(&self, request: Request<RunSelector>) -> Answer<v1::Standing> {
        let RunSelector { caller, session_id, options } = request.into_inner();
        let (caller, id) = (convert::caller(caller, options)?, convert::optional(session_id));
        let found = self.service.standing(caller, id.as_deref()).await.map_err(convert::status)?;
        Ok(Response::new(v1::Standing {
            model: found.model,
            tokens: found.tokens,
            window: found.window,
            cost_usd: found.cost_usd,
            workspace: found.workspace.display().to_string(),
            answer: found.answer,
            no_color: found.display.no_color,
        }))
    }

    async fn steer(&self, request: Request<SteerRequest>) -> Answer<Empty> {
        let SteerRequest { caller, session_id, text, receipt } = request.into_inner();
        self.service
            .steer(&convert::caller(caller, None)?, &session_id, text, receipt)
            .map_err(convert::status)?;
        Ok(Response::new(Empty {}))
    }

    async fn slash(&self, request: Request<SlashRequest>) -> Answer<SlashResponse> {
        let SlashRequest { seat, name, arguments } = request.into_inner();
        let RunSelector { caller, session_id, options } = seat.unwrap_or_default();
        let (flagged, id) = (convert::caller(caller.clone(), options)?, convert::optional(session_id));
        // A switch is about the settings, which the flags of one session would hide.
        let switches = name == "model" && !arguments.is_empty();
        let seat = Seat {
            caller: if switches { convert::caller(caller, None)? } else { flagged.clone() },
            session_id: id.clone().unwrap_or_else(Store::new_id),
            is_owner: true,
            may_schedule: true,
            is_shared: false,
            receipt: Utc::now().timestamp_micros().unsigned_abs(),
        };
        let response = self.service.slash(&seat, &name, &arguments).await.map_err(convert::status)?;
        let mut answer = SlashResponse { text: response.text, ..SlashResponse::default() };
        match response.then {
            Some(Then::Begin(folder)) => {
                (answer.session_id, answer.folder) =
                    (Some(String::new()), folder.map(|folder| folder.display().to_string()));
            }
            Some(Then::GoBack { session_id, folder }) => {
                (answer.session_id, answer.folder) = (Some(session_id), Some(folder.display().to_string()));
            }
            Some(Then::Use(chosen))
                if self.service.standing(flagged, id.as_deref()).await.is_ok_and(|found| found.is_pinned) =>
            {
                let (provider, model) =
                    chosen.split_once('/').map(|(provider, model)| (provider.into(), model.into())).unzip();
                answer.model = Some(v1::Options { provider, model, ..v1::Options::default() });
            }
            Some(Then::Say(text)) => answer.message = Some(text),
            Some(Then::Restart) => self.service.restart(),
            Some(Then::Use(_)) | None => {}
        }
        Ok(Response::new(answer))
    }

    async fn await_wake(&self, request: Request<RunSelector>) -> Answer<Wake> {
        Ok(Response::new(Wake {
            is_due: self.service.runtime().wake_due(&request.get_ref().session_id).await,
        }))
    }

    async fn leave(&self, request: Request<RunSelector>) -> Answer<Empty> {
        self.service.runtime().retire(&request.get_ref().session_id).await;
        Ok(Response::new(Empty {}))
    }
}
