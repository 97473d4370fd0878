//! `send_message`: lets the model send a file, or a word before its answer, to the chat that it is in.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use odek_core::{Action, ToolSpec, Wants, preview};
use odek_policy::Redactor;
use odek_tools::{Context, Output, Tool, arguments};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::desk::{Desk, persist};
use crate::markup;
use crate::platform::{Place, Post};

const MOST_FILE_BYTES: u64 = 50 << 20;
const MOST_BUTTONS: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Call {
    text: Option<String>,
    /// A file or image to send
    file: Option<PathBuf>,
    /// Short replies that the user can tap
    buttons: Option<Vec<String>>,
}

pub(crate) struct SendMessage {
    pub desk: Arc<Desk>,
    pub place: Place,
}

#[async_trait]
impl Tool for SendMessage {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: odek_tools::SEND_MESSAGE.into(),
            description: "Send the user a file, or a message before your answer. The answer itself reaches them without it.".into(),
            parameters: arguments::schema::<Call>(),
            read_only: false,
        }
    }

    /// The chat is the user's own, so sending a file there is no more than reading it.
    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let Call { text, file, .. } = arguments::parse(arguments)?;
        let said = Action::Own { subject: text.unwrap_or_default(), changes: false };
        Ok((file.map_or(said, Action::Read), Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        async { self.send(arguments::parse(arguments)?, context).await }.await.into()
    }
}

impl SendMessage {
    async fn send(&self, Call { text, file, buttons }: Call, context: &Context) -> Result<String, String> {
        let parts = self.desk.parts(&context.redactor.redact(&text.unwrap_or_default()), 0);
        let labels: Vec<_> =
            buttons.iter().flatten().take(MOST_BUTTONS).map(|label| context.redactor.redact(label)).collect();
        if parts.is_empty() && (file.is_none() || !labels.is_empty()) {
            return Err("Give `text`, or only a `file`.".into());
        }
        if let Some(path) = &file {
            let content =
                read(path, context).await.map_err(|why| format!("Cannot send {}: {why}.", path.display()))?;
            let name = preview(&path.file_name().unwrap_or_default().to_string_lossy(), 200);
            let upload = || {
                self.desk.sending(self.place, self.desk.platform.upload(self.place, &name, content.clone()))
            };
            persist(upload).await.map_err(|fault| format!("Nothing was sent: {fault}."))?;
        }
        let buttons = markup::numbered(labels.iter().map(|label| &**label));
        for (number, part) in (1..).zip(&parts) {
            let post = Post {
                buttons: if number == parts.len() { &buttons } else { &[] },
                ..Post::new(self.place, part)
            };
            persist(|| self.desk.post(post))
                .await
                .map_err(|fault| format!("Part {number} of the text was not sent: {fault}."))?;
        }
        Ok("Sent.".into())
    }
}

/// From the workspace as commands see it, or else from the notes.
async fn read(path: &Path, context: &Context) -> Result<Bytes, String> {
    let (files, notes) =
        (context.executor.files().await.map_err(|error| error.to_string())?, context.notes.clone());
    let (path, redactor) = (path.to_owned(), context.redactor.clone());
    let read = move || {
        let opened = files.locate(&path).and_then(|file| files.open(&file));
        let opened = opened.or_else(|error| {
            notes.and_then(|notes| notes.open(&notes.locate(&path).ok()?).ok()).ok_or(error)
        });
        let mut content = Vec::new();
        opened
            .map_err(|error| error.to_string())?
            .take(MOST_FILE_BYTES + 1)
            .read_to_end(&mut content)
            .map_err(|error| error.to_string())?;
        refusal(&content, &redactor).map_or(Ok(content.into()), |why| Err(why.to_owned()))
    };
    tokio::task::spawn_blocking(read).await.map_err(|error| error.to_string())?
}

fn refusal(content: &[u8], redactor: &Redactor) -> Option<&'static str> {
    let holds_secret = || {
        let mut stream = redactor.stream();
        [stream.push(content), stream.finish()].concat() != content
    };
    match content.len() as u64 {
        0 => Some("it is empty"),
        size if size > MOST_FILE_BYTES => Some("it is over the limit of 50 MB"),
        _ => holds_secret().then_some("it holds a secret, and those are never sent to a chat"),
    }
}
