use std::sync::Arc;

use chrono::TimeDelta;
use futures_util::{StreamExt, stream};
use odek_chat::{BotStatus, Direction, Paired, TelegramError};
use odek_proto::v1::telegram_server::Telegram;
use odek_proto::v1::{Bot, Bots, Caller, Empty, LogLine, PairRequest, PairStep, Traffic, UnpairRequest};
use tokio::sync::broadcast::error::RecvError;
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Telegram for Handlers {
    type FollowStream = Streamed<LogLine>;
    type PairStream = Streamed<PairStep>;

    async fn status(&self, _: Request<Empty>) -> Answer<Bots> {
        self.gateway.refresh();
        Ok(Response::new(Bots { bots: self.gateway.status().into_iter().map(bot).collect() }))
    }

    async fn follow(&self, request: Request<Caller>) -> Answer<Self::FollowStream> {
        let (notes, log) = self
            .gateway
            .bring_up(convert::caller(Some(request.into_inner()), None)?)
            .await
            .map_err(status)?;
        let later = stream::unfold(log, async |mut log| match log.recv().await {
            Err(RecvError::Lagged(count)) => {
                Some((format!("{count} lines are only in the daemon's log"), log))
            }
            line => Some((line.ok()?, log)),
        });
        let service = Arc::clone(&self.service);
        let lines =
            stream::iter(notes).chain(later).take_until(async move { service.runtime().stop_begun().await });
        Ok(Response::new(lines.map(|text| Ok(LogLine { text })).boxed()))
    }

    async fn pair(&self, request: Request<PairRequest>) -> Answer<Self::PairStream> {
        let PairRequest { caller, token } = request.into_inner();
        let pairing = self.gateway.pair(convert::caller(caller, None)?, token).await.map_err(status)?;
        let (username, code, warnings) =
            (pairing.username.clone(), pairing.code.clone(), pairing.warnings.clone());
        let first = PairStep { username: username.clone(), code, warnings, ..PairStep::default() };
        let last = async move {
            let Paired { user_id, name } = pairing.wait().await.map_err(status)?;
            Ok(PairStep { username, user_id: Some(user_id), name, ..PairStep::default() })
        };
        Ok(Response::new(stream::iter([Ok(first)]).chain(stream::once(last)).boxed()))
    }

    async fn unpair(&self, request: Request<UnpairRequest>) -> Answer<Empty> {
        let UnpairRequest { caller, user_id } = request.into_inner();
        self.gateway.unpair(&convert::caller(caller, None)?, user_id).map_err(status)?;
        Ok(Response::new(Empty {}))
    }
}

fn status(error: TelegramError) -> Status {
    match error {
        TelegramError::Service(error) => convert::status(error),
        TelegramError::NoToken | TelegramError::TokenRefused => Status::unauthenticated(error.to_string()),
        _ => Status::invalid_argument(error.to_string()),
    }
}

fn bot(status: BotStatus) -> Bot {
    let (troubles, BotStatus { profile, username, users, health, .. }) =
        (status.troubles(TimeDelta::zero()), status);
    let (inbound, outbound) = (Some(traffic(health.inbound)), Some(traffic(health.outbound)));
    Bot {
        profile,
        username,
        users,
        inbound,
        outbound,
        troubles,
        refused: health.refused.0,
        last_refused_user: health.refused.1,
    }
}

fn traffic(Direction { last_success, fault }: Direction) -> Traffic {
    let state = if fault.is_some() { "failing" } else { last_success.map_or("unused", |_| "ok") };
    let (since, error) = fault.unzip();
    Traffic {
        state: state.into(),
        last_success: last_success.map(convert::time),
        failing_since: since.map(convert::time),
        error,
    }
}
