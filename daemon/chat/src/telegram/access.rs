//! Who may speak to a bot, and who owns it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use odek_settings::stored;
use serde::{Deserialize, Serialize};

use super::settings::{Id, TelegramSettings};

const PAIRED_FILE: &str = "telegram.json";
const VERSION: u32 = 1;

/// A file, so that the watchdog can read it with the daemon dead.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PairedUsers {
    /// By profile, with an empty name for none. Oldest first.
    users: BTreeMap<String, Vec<i64>>,
}

impl PairedUsers {
    pub fn read(home: &Path) -> io::Result<Self> {
        Ok(stored::read(&home.join(PAIRED_FILE), VERSION)?.unwrap_or_default())
    }

    pub fn of(mut self, profile: Option<&str>) -> Vec<i64> {
        self.users.remove(profile.unwrap_or("")).unwrap_or_default()
    }

    /// Says whether that changed anything.
    pub fn set(home: &Path, profile: Option<&str>, user: i64, is_paired: bool) -> io::Result<bool> {
        let mut all = Self::read(home)?;
        let users = all.users.entry(profile.unwrap_or("").into()).or_default();
        if users.contains(&user) == is_paired {
            return Ok(false);
        }
        users.retain(|other| *other != user);
        users.extend(is_paired.then_some(user));
        stored::write(&home.join(PAIRED_FILE), VERSION, &all).map(|()| true)
    }
}

#[derive(Default)]
pub(super) struct Access {
    /// The listed ones, and then the paired.
    pub users: Vec<i64>,
    chats: Vec<i64>,
    /// No user is listed, so a listed group admits all of its members.
    admits_members: bool,
    admits_all: bool,
    pub owners_chat: Option<i64>,
    admins: [Vec<i64>; 2],
    pub allows_scheduling: bool,
}

impl Access {
    pub fn new(TelegramSettings { telegram, schedules, .. }: &TelegramSettings, paired: Vec<i64>) -> Self {
        let numbers = |ids: &[Id]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
        let (users, chats) =
            ([numbers(&telegram.allowed_users), paired].concat(), numbers(&telegram.allowed_chats));
        let default = telegram.default_chat_id.map(|id| id.0).filter(|id| *id != 0);
        Self {
            // A group is the owner's only if it is named as that.
            owners_chat: default.or(users.first().or(chats.iter().find(|chat| **chat > 0)).copied()),
            admits_members: telegram.allowed_users.is_empty(),
            admits_all: telegram.allow_all_users && telegram.allowed_users.is_empty() && chats.is_empty(),
            admins: [numbers(&schedules.telegram_admin_users), numbers(&schedules.telegram_admin_chats)],
            allows_scheduling: schedules.allow_telegram_management.unwrap_or(true),
            users,
            chats,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.chats.is_empty() && !self.admits_all
    }

    /// A private chat has its user's id.
    pub fn admits(&self, user: i64, chat: i64) -> bool {
        let is_open_chat = self.chats.is_empty() || chat == user || self.chats.contains(&chat);
        self.admits_all
            || (self.users.contains(&user) && is_open_chat)
            || (self.admits_members && self.chats.contains(&chat))
    }

    /// Whether anyone in it is let in.
    pub fn admits_chat(&self, chat: i64) -> bool {
        self.admits(chat, chat) || (chat < 0 && self.users.iter().any(|user| self.admits(*user, chat)))
    }

    pub fn is_owner(&self, user: i64, chat: i64) -> bool {
        match &self.admins {
            [users, chats] if users.is_empty() && chats.is_empty() => {
                self.users.first() == Some(&user)
                    || self.owners_chat.is_some_and(|owners| owners == user || owners == chat)
            }
            [users, chats] => users.contains(&user) || chats.contains(&chat),
        }
    }
}
