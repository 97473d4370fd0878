//! Telegram as a `Platform`.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use teloxide::RequestError;
use teloxide::payloads::{
    DeleteMessage, EditMessageReplyMarkup, EditMessageText, SendChatAction, SendMessage,
};
use teloxide::requests::Requester;
use teloxide::types::{
    self, ChatAction, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions,
    ParseMode, ReplyParameters, ThreadId,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::api::{Api, CallError, TRANSFER_TIME};
use super::pacing::Pacer;
use super::{LONGEST_MESSAGE, html};
use crate::markup::Text;
use crate::platform::{Button, Fault, MessageId, Place, Platform, Post};

const MOST_PHOTO_BYTES: usize = 10 << 20;
/// Longer labels get a row each.
const SHORT_LABEL: usize = 16;
/// Telegram would fetch whatever address the model has written, with whatever it has put in it.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub(super) struct Telegram {
    /// No send starts after it, since the daemon might not live to note it.
    stopping: CancellationToken,
    /// It changes with the token, and is absent while there is none.
    pub api: watch::Sender<Option<Api>>,
    pacer: Pacer,
    /// The groups that have become supergroups, with their new ids.
    moved: Mutex<HashMap<i64, i64>>,
}

fn id(message: MessageId) -> types::MessageId {
    types::MessageId(message as i32)
}

fn thread(place: Place) -> Option<ThreadId> {
    place.topic.filter(|topic| *topic != super::GENERAL_TOPIC).map(|topic| ThreadId(id(topic)))
}

fn keyboard(buttons: &[Button]) -> InlineKeyboardMarkup {
    let across = if buttons.iter().all(|button| button.label.chars().count() <= SHORT_LABEL) { 2 } else { 1 };
    let key = |Button { label, data }: &Button| InlineKeyboardButton::callback(label, data);
    InlineKeyboardMarkup::new(buttons.chunks(across).map(|row| row.iter().map(key)))
}

impl Telegram {
    pub fn new(stopping: CancellationToken) -> Self {
        Self { stopping, api: watch::Sender::default(), pacer: Pacer::default(), moved: Mutex::default() }
    }

    fn api(&self) -> Result<Api, CallError> {
        self.api.borrow().clone().ok_or_else(|| CallError::Unreachable("the bot has no token".into()))
    }

    fn chat(&self, place: Place) -> i64 {
        self.moved
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&place.chat)
            .copied()
            .unwrap_or(place.chat)
    }

    /// Makes a call that counts against the chat's rate, again if Telegram says when or where to.
    async fn paced<T, Call: Future<Output = Result<T, CallError>>>(
        &self,
        place: Place,
        call: impl Fn(Api, ChatId) -> Call,
    ) -> Result<T, CallError> {
        loop {
            let chat = self.chat(place);
            let turn = self.stopping.run_until_cancelled(self.pacer.take_turn(chat)).await;
            turn.ok_or_else(|| CallError::Unreachable("the daemon is stopping".into()))?;
            match call(self.api()?, ChatId(chat)).await {
                Err(CallError::Wait(time)) => self.pacer.hold(chat, Some(time)),
                Err(CallError::MovedTo(new)) if chat == place.chat && new != chat => {
                    self.moved.lock().unwrap_or_else(PoisonError::into_inner).insert(chat, new);
                }
                done => {
                    self.pacer.hold(chat, None);
                    return done;
                }
            }
        }
    }

    async fn write(
        &self,
        post: Post<'_>,
        text: &str,
        parse_mode: Option<ParseMode>,
    ) -> Result<MessageId, CallError> {
        let (link_preview_options, buttons) =
            (&Some(NO_PREVIEW), &Some(post.buttons).filter(|all| !all.is_empty()).map(keyboard));
        if let Some(message) = post.replaces {
            let edit = |api: Api, chat| async move {
                let (link_preview_options, reply_markup) = (link_preview_options.clone(), buttons.clone());
                api.call(EditMessageText {
                    parse_mode,
                    link_preview_options,
                    reply_markup,
                    ..EditMessageText::new(chat, id(message), text)
                })
                .await
            };
            match self.paced(post.place, edit).await {
                Err(error)
                    if error.says("to edit not found")
                        || error.says("can't be edited")
                        || error.says("message_id_invalid") => {}
                Err(error) if !error.says("not modified") => return Err(error),
                _ => return Ok(message),
            }
        }
        let send = |api: Api, chat| async move {
            let message = SendMessage {
                message_thread_id: thread(post.place),
                parse_mode,
                link_preview_options: link_preview_options.clone(),
                reply_parameters: post
                    .answers
                    .map(|message| ReplyParameters::new(id(message)).allow_sending_without_reply()),
                reply_markup: buttons.clone().map(Into::into),
                ..SendMessage::new(chat, text)
            };
            api.call(message).await
        };
        Ok(self.paced(post.place, send).await?["message_id"].as_i64().unwrap_or(0))
    }

    async fn send_file(&self, place: Place, file: &InputFile, as_photo: bool) -> Result<(), CallError> {
        let send = |api: Api, chat| async move {
            let sending = async {
                let sent = if as_photo {
                    let mut request = api.0.send_photo(chat, file.clone());
                    request.message_thread_id = thread(place);
                    request.await
                } else {
                    let mut request = api.0.send_document(chat, file.clone());
                    request.message_thread_id = thread(place);
                    request.await
                };
                sent.map(drop).or_else(|error| if has_arrived(&error) { Ok(()) } else { Err(error) })
            };
            api.finish(TRANSFER_TIME, sending).await
        };
        self.paced(place, send).await
    }
}

/// Whether teloxide has only failed to read the message that it made.
fn has_arrived(error: &RequestError) -> bool {
    matches!(error, RequestError::InvalidJson { raw, .. } if serde_json::from_str::<serde_json::Value>(raw).is_ok_and(|answer| answer["ok"] == true))
}

#[async_trait]
impl Platform for Telegram {
    fn names(&self) -> (&'static str, &'static str) {
        ("telegram", "tg")
    }

    fn carries(&self, text: &Text) -> bool {
        html::fits(text)
    }

    async fn post(&self, post: Post<'_>) -> Result<MessageId, Fault> {
        match self.write(post, &html::render(post.text), Some(ParseMode::Html)).await {
            Err(error) if error.says("entit") || error.says("url") => {
                Ok(self.write(post, &html::plain(post.text, LONGEST_MESSAGE), None).await?)
            }
            sent => Ok(sent?),
        }
    }

    async fn rested(&self, place: Place) {
        self.pacer.rested(self.chat(place)).await;
    }

    async fn delete(&self, place: Place, message: MessageId) -> Result<(), Fault> {
        Ok(self.api()?.call(DeleteMessage::new(ChatId(self.chat(place)), id(message))).await.map(drop)?)
    }

    async fn set_buttons(&self, place: Place, message: MessageId, buttons: &[Button]) -> Result<(), Fault> {
        let edit = |api: Api, chat| async move {
            api.call(EditMessageReplyMarkup {
                reply_markup: Some(keyboard(buttons)),
                ..EditMessageReplyMarkup::new(chat, id(message))
            })
            .await
        };
        Ok(self.paced(place, edit).await.map(drop)?)
    }

    async fn show_typing(&self, place: Place) {
        let typing = SendChatAction {
            message_thread_id: thread(place),
            ..SendChatAction::new(ChatId(self.chat(place)), ChatAction::Typing)
        };
        let _ = async { self.api()?.call(typing).await }.await;
    }

    async fn upload(&self, place: Place, name: &str, content: Bytes) -> Result<(), Fault> {
        let is_photo = content.len() <= MOST_PHOTO_BYTES
            && [".jpg", ".jpeg", ".png", ".webp"].iter().any(|ending| name.to_lowercase().ends_with(ending));
        let file = InputFile::memory(content).file_name(name.to_owned());
        match self.send_file(place, &file, is_photo).await {
            // As for an image that is very tall or wide.
            Err(error) if is_photo && error.says("bad request") => {
                Ok(self.send_file(place, &file, false).await?)
            }
            sent => Ok(sent?),
        }
    }

    async fn download(&self, file_id: &str, limit: u64) -> Result<Option<Bytes>, Fault> {
        loop {
            match self.api()?.download(file_id, limit).await {
                Err(CallError::Wait(time)) => tokio::time::sleep(time).await,
                done => return Ok(done?),
            }
        }
    }
}
