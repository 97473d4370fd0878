//! Reads an update. It goes by the few fields that it needs, so one that is new to it loses no message.

use odek_core::Time;
use serde_json::Value;

use super::GENERAL_TOPIC;
use super::access::Access;
use crate::chat::Chat;
use crate::inbox::{Command, Incoming, Kind, Media, Quote, Said};
use crate::markup::NONE_OF_THESE;
use crate::platform::Place;

/// Each field that can hold a file, the name to give it, and whether it is speech.
const FILES: [(&str, &str, bool); 6] = [
    ("voice", "voice.ogg", true),
    ("document", "document", false),
    ("audio", "audio.mp3", false),
    ("video", "video.mp4", false),
    ("video_note", "video.mp4", false),
    ("photo", "photo.jpg", false),
];
/// What a user can send that is passed on as its data.
const DATA: [&str; 6] = ["venue", "location", "contact", "poll", "dice", "checklist"];
/// Telegram's apps split a paste at a line or word near its limit.
const CUT_UNITS: usize = 3800;
const UNREADABLE: &str = "I cannot read that kind of message. Text, photos, files and voice notes work.";

/// The bot itself.
#[derive(Clone, Default)]
pub(super) struct Me {
    pub id: i64,
    pub username: String,
}

pub(super) struct Update<'a> {
    pub user: i64,
    pub user_name: String,
    pub place: Place,
    /// The bot's own, for a tap.
    message: &'a Value,
    pub tap: Option<&'a Value>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(party: &Value) -> String {
    let words = ["first_name", "last_name", "title"].map(|field| text(&party[field])).join(" ");
    odek_core::preview(&words, 60)
}

/// A message's text or caption, with the addresses behind its links.
fn words(message: &Value) -> String {
    let entities = items(&message["entities"]).iter().chain(items(&message["caption_entities"]));
    let links =
        entities.filter_map(|entity| entity["url"].as_str()).map(|address| format!("\n[link: {address}]"));
    [text(&message["text"]), text(&message["caption"])].concat() + &links.collect::<String>()
}

fn file(message: &Value, is_foreign: bool) -> Option<Media> {
    let (field, name, is_speech) = FILES.into_iter().find(|(field, ..)| !message[field].is_null())?;
    // A photo comes in several sizes.
    let largest = items(&message[field]).iter().max_by_key(|size| size["width"].as_u64());
    let file = largest.unwrap_or(&message[field]);
    let name = file["file_name"].as_str().unwrap_or(name).into();
    Some(Media {
        id: file["file_id"].as_str()?.into(),
        name,
        bytes: file["file_size"].as_u64().unwrap_or(0),
        is_speech,
        is_foreign,
    })
}

fn forwarded_from(message: &Value) -> Option<String> {
    let origin = message.get("forward_origin").or(message.get("via_bot"))?;
    let names =
        [name(origin), name(&origin["sender_user"]), name(&origin["sender_chat"]), name(&origin["chat"])];
    Some(names.concat() + text(&origin["sender_user_name"]))
}

impl<'a> Update<'a> {
    /// `None` for one that no user has sent.
    pub fn read(update: &'a Value) -> Option<Self> {
        let tap = update.get("callback_query");
        let message = &tap.unwrap_or(update)["message"];
        let sender = &tap.unwrap_or(message)["from"];
        // A plain thread of replies has a number too.
        let topic = message["message_thread_id"]
            .as_i64()
            .filter(|topic| message["is_topic_message"] == true && *topic != GENERAL_TOPIC);
        let place = Place { chat: message["chat"]["id"].as_i64()?, topic };
        Some(Self { user: sender["id"].as_i64()?, user_name: name(sender), place, message, tap })
    }

    pub fn is_private(&self) -> bool {
        self.message["chat"]["type"] == "private"
    }

    pub fn text(&self) -> &str {
        if self.tap.is_some() { "" } else { text(&self.message["text"]) }
    }

    /// `None` if it is not meant for the bot.
    pub fn incoming(&self, me: &Me, access: &Access) -> Option<Incoming> {
        let kind = match (self.tap, self.message["migrate_from_chat_id"].as_i64()) {
            (Some(tap), _) => self.tapped(text(&tap["data"]))?,
            (_, Some(chat)) => Kind::MovedFrom(Place { chat, topic: None }),
            _ => self.command(me, access).unwrap_or_else(|| self.said(me))?,
        };
        let in_group =
            self.message["message_id"].as_i64().filter(|_| !self.is_private() && self.tap.is_none());
        Some(Incoming { place: self.place, in_group, kind })
    }

    fn speaker(&self) -> Option<String> {
        (!self.is_private()).then(|| self.user_name.clone())
    }

    /// A choice says its button's label, which comes back with the tap and so needs no memory.
    fn tapped(&self, data: &str) -> Option<Kind> {
        if let Some((question, choice)) = Chat::answer_in(data) {
            return Some(Kind::Answer { question, choice });
        }
        let number = data.strip_prefix("v:").filter(|rest| *rest == "none" || rest.parse::<u8>().is_ok())?;
        let mut buttons = items(&self.message["reply_markup"]["inline_keyboard"]).iter().flat_map(items);
        let label =
            buttons.find(|button| button["callback_data"] == data).map(|button| text(&button["text"]));
        // A long label is cut short, and the message has all of it.
        let start = label.and_then(|label| label.strip_suffix('…'));
        let whole =
            start.and_then(|start| text(&self.message["text"]).lines().rfind(|line| line.starts_with(start)));
        let text = whole.or(label).unwrap_or(if number == "none" { NONE_OF_THESE } else { number }).into();
        Some(Kind::Message(Said {
            text,
            speaker: self.speaker(),
            sender: self.user,
            tapped: self.message["message_id"].as_i64(),
            ..Said::default()
        }))
    }

    /// The inner `None` is a command for another bot. A path is no command, and neither is a forward.
    fn command(&self, me: &Me, access: &Access) -> Option<Option<Kind>> {
        let line = self.text().strip_prefix('/').filter(|_| forwarded_from(self.message).is_none())?;
        let (word, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (name, bot) = word.split_once('@').map_or((word, None), |(name, bot)| (name, Some(bot)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return None;
        }
        let name = name.to_lowercase();
        let is_ours = bot.map_or_else(
            || self.is_private() || Chat::commands().any(|known| known.0 == name),
            |bot| bot.eq_ignore_ascii_case(&me.username),
        );
        let is_owner = access.is_owner(self.user, self.place.chat);
        let command = Command {
            name,
            arguments: arguments.trim().into(),
            is_owner,
            may_schedule: is_owner && access.allows_scheduling,
        };
        Some(is_ours.then_some(Kind::Command(command)))
    }

    fn said(&self, me: &Me) -> Option<Kind> {
        let (message, forwarded) = (self.message, forwarded_from(self.message));
        let mut said = Said {
            speaker: self.speaker(),
            sender: self.user,
            album: message["media_group_id"].as_str().map(str::to_owned),
            ..Said::default()
        };
        said.is_aside = !self.is_private() && !self.addresses(me);
        self.add_reply(me, &mut said);
        said.files.extend(file(message, forwarded.is_some()));
        let data = DATA.iter().find_map(|field| Some(format!("[{field}: {}]", message.get(field)?)));
        let sticker = message.get("sticker").map(|sticker| format!("[sticker {}]", text(&sticker["emoji"])));
        let content = words(message) + &data.or(sticker).unwrap_or_default();
        said.is_forward = forwarded.is_some();
        said.is_cut = !said.is_forward && self.text().encode_utf16().count() > CUT_UNITS;
        match forwarded {
            _ if said.is_aside && said.album.is_none() => return None,
            _ if content.is_empty() && file(message, false).is_none() => {
                return (!self.is_about_the_chat()).then(|| Kind::Unreadable(UNREADABLE.into()));
            }
            Some(from) => said.quotes.push(Quote {
                source: format!("forwarded from {from}"),
                text: content,
                is_foreign: true,
                sent: None,
            }),
            None => said.text = content,
        }
        Some(Kind::Message(said))
    }

    /// Whether it only says that something was pinned, renamed or the like.
    fn is_about_the_chat(&self) -> bool {
        const STARTS: [&str; 7] = [
            "pinned_",
            "forum_topic_",
            "new_chat_",
            "left_chat_",
            "message_auto_",
            "chat_background",
            "write_access",
        ];
        self.message
            .as_object()
            .into_iter()
            .flatten()
            .any(|(field, _)| STARTS.iter().any(|start| field.starts_with(start)))
    }

    /// In a forum, a message that answers nothing is given its topic's first one to answer.
    fn replied_to(&self) -> Option<&Value> {
        self.message.get("reply_to_message").filter(|earlier| earlier.get("forum_topic_created").is_none())
    }

    fn addresses(&self, me: &Me) -> bool {
        let (words, handle) =
            (words(self.message).to_lowercase(), format!("@{}", me.username.to_lowercase()));
        let is_named = words
            .split(&handle)
            .skip(1)
            .any(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'));
        let mut entities =
            items(&self.message["entities"]).iter().chain(items(&self.message["caption_entities"]));
        is_named
            || entities.any(|entity| entity["user"]["id"] == me.id)
            || self.replied_to().is_some_and(|earlier| earlier["from"]["id"] == me.id)
    }

    /// Adds what the message answers: the part that was picked out, or else all of it, and its file.
    fn add_reply(&self, me: &Me, said: &mut Said) {
        let Some(earlier) = self.replied_to().or(self.message.get("external_reply")) else { return };
        let (author, forwarded) = (earlier["from"]["id"].as_i64(), forwarded_from(earlier));
        let is_foreign = forwarded.is_some() || (author != Some(me.id) && author != Some(self.user));
        let whose = match forwarded {
            _ if !is_foreign && author == Some(me.id) => "your message".to_owned(),
            _ if !is_foreign => "their own message".to_owned(),
            from => format!("a message by {}", from.unwrap_or_else(|| name(&earlier["from"]))),
        };
        let text = self.message["quote"]["text"].as_str().map_or_else(|| words(earlier), str::to_owned);
        said.quotes.extend((!text.is_empty()).then(|| {
            Quote {
                source: format!("the user replies to {whose}"),
                text,
                is_foreign,
                sent: earlier["date"]
                    .as_i64()
                    .filter(|_| author == Some(me.id))
                    .and_then(|date| Time::from_timestamp(date, 0)),
            }
        }));
        said.files.extend(file(earlier, is_foreign).filter(|_| author != Some(me.id)));
    }
}
