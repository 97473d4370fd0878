//! Makes a user's message from a task, its attachments and the files that it names with `@`.

use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use odek_core::{Attachment, Image, UserMessage};
use odek_proto::{MAX_ATTACHED_BYTES, MAX_ATTACHMENT_BYTES};
use odek_runtime::read_inside;
use odek_settings::text::{self, TextError};

use crate::{Caller, ServiceError};

const MAX_TASK_BYTES: usize = 1 << 20;
const PIPED: &str = "stdin";
/// What may stand around a reference in a sentence.
const OPENERS: &[char] = &['(', '[', '"', '\'', '`', ','];
const CLOSERS: &[char] = &['.', ',', ';', ':', '!', '?', ')', ']', '"', '\'', '`'];

#[derive(Clone, Default)]
pub struct Draft {
    pub task: String,
    /// Names and contents.
    pub attachments: Vec<(String, Vec<u8>)>,
    pub piped: Vec<u8>,
}

pub(crate) fn compose(draft: Draft, caller: &Caller) -> Result<UserMessage, ServiceError> {
    let has_task = !draft.task.trim().is_empty();
    let task = if has_task { draft.task } else { decode(PIPED, &draft.piped)?.trim().to_owned() };
    if task.is_empty() {
        return Err(ServiceError::NoTask);
    } else if task.len() > MAX_TASK_BYTES {
        return Err(ServiceError::TaskTooLarge { size: task.len(), limit: MAX_TASK_BYTES });
    }
    let mut attached = Attachments::default();
    for (name, bytes) in &draft.attachments {
        attached.add(name, bytes)?;
    }
    // Piped text may be someone else's, so it cannot name files to send.
    for word in task.split_whitespace().filter(|_| has_task) {
        if let Some((name, bytes)) = referenced(word, caller, &attached)? {
            attached.add(name, &bytes)?;
        }
    }
    if has_task && !draft.piped.trim_ascii().is_empty() {
        attached.add(PIPED, &draft.piped)?;
    }
    Ok(UserMessage {
        text: task,
        attachments: attached.texts,
        images: attached.images,
        ..UserMessage::default()
    })
}

#[derive(Default)]
struct Attachments {
    texts: Vec<Attachment>,
    images: Vec<Image>,
    size: usize,
}

impl Attachments {
    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), ServiceError> {
        self.size += bytes.len();
        if bytes.len() > MAX_ATTACHMENT_BYTES {
            return Err(ServiceError::Attachment {
                name: name.into(),
                source: TextError::TooLarge(MAX_ATTACHMENT_BYTES),
            });
        } else if self.size > MAX_ATTACHED_BYTES {
            return Err(ServiceError::AttachmentsTooLarge(MAX_ATTACHED_BYTES));
        }
        match image(name, bytes) {
            Some(image) => self.images.push(image),
            None if Image::media_type(bytes).is_some() => return Err(ServiceError::CutImage(name.into())),
            None => self.texts.push(Attachment { name: name.into(), text: decode(name, bytes)? }),
        }
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        self.texts.iter().any(|text| text.name == name) || self.images.iter().any(|image| image.name == name)
    }
}

/// `None` for what is no image, or one that is too large or cut short.
pub fn image(name: &str, bytes: &[u8]) -> Option<Image> {
    let kind =
        Image::media_type(bytes).filter(|_| bytes.len() <= MAX_ATTACHMENT_BYTES && Image::is_whole(bytes))?;
    Some(Image { name: name.into(), media_type: kind.into(), base64: BASE64_STANDARD.encode(bytes) })
}

pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<String, ServiceError> {
    text::decode(bytes).map_err(|source| ServiceError::Attachment { name: name.to_owned(), source })
}

/// The file that a word such as `@notes.md,` names. A word that names none is just a word.
fn referenced<'a>(
    word: &'a str,
    caller: &Caller,
    attached: &Attachments,
) -> Result<Option<(&'a str, Vec<u8>)>, ServiceError> {
    let Some(whole) = word.trim_start_matches(OPENERS).strip_prefix('@') else { return Ok(None) };
    let bare = whole.trim_end_matches(CLOSERS);
    for name in [whole, bare, bare.trim_end_matches("'s")] {
        let path = match (name.strip_prefix("~/"), caller.environment.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => caller.directory.join(name),
        };
        if attached.has(name) {
            break;
        } else if path.is_file() {
            // Whoever spells out a path that leaves the directory means to.
            let stays_inside = !name.starts_with('~')
                && Path::new(name)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            let root = if stays_inside { &caller.directory } else { Path::new("/") };
            return Ok(read_inside(root, &path, MAX_ATTACHMENT_BYTES)?.map(|bytes| (name, bytes)));
        }
    }
    Ok(None)
}
