//! The REPL's calls to the daemon. Each connects anew, so the REPL outlives a restart.

use std::time::{SystemTime, UNIX_EPOCH};

use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::conversations_client::ConversationsClient;
use odek_proto::v1::{
    Empty, Opened, Options, Question, RunSelector, SlashRequest, SlashResponse, Standing, SteerRequest, Typed,
};
use tonic::{Response, Status};

use crate::CtlError;
use crate::connection::{Connection, Transport, caller};

pub(super) struct Seat {
    /// Empty before the first turn.
    pub session_id: String,
    pub options: Options,
}

async fn call<T>(
    ask: impl AsyncFn(ConversationsClient<Transport>) -> Result<Response<T>, Status>,
) -> Result<T, CtlError> {
    let client = |to| ConversationsClient::new(to).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Connection::open().await?.call(async |to| ask(client(to)).await).await
}

pub(super) async fn open() -> Result<Opened, CtlError> {
    call(async |mut to| to.open(Empty {}).await).await
}

/// A line that is missing from the history is no reason to hold up its turn.
pub(super) async fn remember(line: &str) {
    let typed = Typed { caller: caller().ok(), line: line.into() };
    if !line.trim().is_empty() && !line.starts_with(' ') {
        let _ = call(async |mut to| to.remember(typed.clone()).await).await;
    }
}

/// Returns the receipt by which the run will say that it has taken the message.
pub(in crate::commands) async fn steer(session_id: &str, text: &str) -> (u64, Result<(), CtlError>) {
    let receipt = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    let request =
        SteerRequest { caller: caller().ok(), session_id: session_id.into(), text: text.into(), receipt };
    (receipt, call(async |mut to| to.steer(request.clone()).await).await.map(drop))
}

/// A number stands for that choice.
pub(in crate::commands) fn answer_to(question: &Question, typed: String) -> String {
    let chosen =
        typed.trim().parse::<usize>().ok().and_then(|number| question.choices.get(number.checked_sub(1)?));
    chosen.cloned().unwrap_or(typed)
}

impl Seat {
    fn selector(&self) -> Result<RunSelector, CtlError> {
        Ok(RunSelector {
            caller: Some(caller()?),
            session_id: self.session_id.clone(),
            options: Some(self.options.clone()),
        })
    }

    pub async fn standing(&self) -> Result<Standing, CtlError> {
        let selector = self.selector()?;
        call(async |mut to| to.describe(selector.clone()).await).await
    }

    pub async fn slash(&mut self, name: &str, arguments: &str) -> Result<SlashResponse, CtlError> {
        let request =
            SlashRequest { seat: Some(self.selector()?), name: name.into(), arguments: arguments.into() };
        let response = call(async |mut to| to.slash(request.clone()).await).await?;
        if let Some(Options { provider, model, .. }) = response.model.clone() {
            self.options
                .base_url
                .take_if(|_| self.options.provider.is_some() && self.options.provider != provider);
            (self.options.provider, self.options.model) = (provider, model);
        }
        Ok(response)
    }

    /// Returns only if the end of a background job calls for a turn.
    pub async fn wake(&self) {
        let selector = self.selector().unwrap_or_default();
        if !call(async |mut to| to.await_wake(selector.clone()).await).await.is_ok_and(|wake| wake.is_due) {
            std::future::pending().await
        }
    }

    pub async fn leave(&self) {
        let selector = self.selector().unwrap_or_default();
        let _ = call(async |mut to| to.leave(selector.clone()).await).await;
    }
}
