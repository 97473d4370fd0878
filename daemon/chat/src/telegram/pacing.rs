//! Keeps within Telegram's rates: a message a second in a chat, twenty a minute in a group, thirty a second in all.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const CHAT_GAP: Duration = Duration::from_secs(1);
const ANY_GAP: Duration = Duration::from_millis(40);
const GROUP_MESSAGES: usize = 20;
const GROUP_WINDOW: Duration = Duration::from_secs(61);
/// What a draft leaves free, on top of the gap, in a private chat and in a group.
const DRAFT_GAPS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(4)];

#[derive(Default)]
pub(super) struct Pacer(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    next_any: Option<Instant>,
    chats: HashMap<i64, ChatSlots>,
}

struct ChatSlots {
    next: Instant,
    /// In a group, those of the last minute.
    sent: VecDeque<Instant>,
}

fn is_group(chat: i64) -> bool {
    chat < 0
}

impl Slots {
    fn due(&self, chat: i64) -> Option<Instant> {
        let ChatSlots { next, sent } = self.chats.get(&chat)?;
        Some(
            sent.front()
                .filter(|_| sent.len() >= GROUP_MESSAGES)
                .map_or(*next, |oldest| (*oldest + GROUP_WINDOW).max(*next)),
        )
    }

    /// The time of the slot that it has taken, or else when to try again.
    fn take(&mut self, chat: i64, now: Instant) -> Result<Instant, Instant> {
        self.due(chat).filter(|due| *due > now).map_or(Ok(()), Err)?;
        self.chats.retain(|_, slots| slots.next + GROUP_WINDOW > now);
        let at = self.next_any.map_or(now, |next| next.max(now));
        self.next_any = Some(at + ANY_GAP);
        let slots = self.chats.entry(chat).or_insert(ChatSlots { next: now, sent: VecDeque::new() });
        slots.next = at + CHAT_GAP;
        slots.sent.extend(is_group(chat).then_some(at));
        slots.sent.drain(..slots.sent.len().saturating_sub(GROUP_MESSAGES));
        Ok(at)
    }
}

impl Pacer {
    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn take_turn(&self, chat: i64) {
        loop {
            let slot = self.slots().take(chat, Instant::now());
            let (Ok(at) | Err(at)) = slot;
            if at > Instant::now() {
                sleep_until(at).await;
            }
            if slot.is_ok() {
                return;
            }
        }
    }

    /// Telegram counts from when it got the last message, or from when it said to wait.
    pub fn hold(&self, chat: i64, told: Option<Duration>) {
        let until = Instant::now() + told.unwrap_or(CHAT_GAP);
        self.slots().chats.get_mut(&chat).into_iter().for_each(|slots| slots.next = slots.next.max(until));
    }

    pub async fn rested(&self, chat: i64) {
        let due = || {
            let slots = self.slots();
            slots.due(chat).map(|due| due + DRAFT_GAPS[usize::from(is_group(chat))]).max(slots.next_any)
        };
        while let Some(due) = due().filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
    }
}
