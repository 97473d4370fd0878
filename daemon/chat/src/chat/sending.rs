//! Sends a chat's stored answers in order, noting each part that has arrived.

use super::state::Outgoing;
use super::{Chat, Going};
use crate::desk::pause;
use crate::markup::Text;
use crate::platform::{Fault, MessageId, Post};

impl Chat {
    pub(super) async fn flush(&mut self) -> Going {
        while let Some(outgoing) = self.state.outgoing.front() {
            let parts = self.desk.parts(&outgoing.text, 0);
            if let (true, Some(message)) = (parts.is_empty(), outgoing.replaces) {
                self.insist(|| self.desk.platform.delete(self.place, message)).await?;
            }
            let mut last = None;
            for (number, part) in parts.iter().enumerate().skip(outgoing.parts_sent) {
                let is_last = number + 1 == parts.len();
                last = self.send_part(&self.state.outgoing[0], part, number == 0, is_last).await?;
                if !is_last {
                    self.state.outgoing[0].parts_sent = number + 1;
                    self.commit([]).await?;
                }
            }
            let question = self.state.outgoing.pop_front().and_then(|sent| sent.question);
            self.state.asked = question.zip(last).or(self.state.asked.take());
            self.commit([]).await?;
        }
        Ok(())
    }

    async fn send_part(
        &self,
        outgoing: &Outgoing,
        part: &Text,
        is_first: bool,
        is_last: bool,
    ) -> Going<Option<MessageId>> {
        let post = Post {
            buttons: if is_last { &outgoing.buttons } else { &[] },
            replaces: outgoing.replaces.filter(|_| is_first),
            answers: outgoing.answers.filter(|_| is_first),
            ..Post::new(self.place, part)
        };
        self.insist(|| self.desk.post(post)).await
    }

    /// Outlasts any outage. `None` if the platform refuses for good, as it does once the user has blocked the bot.
    async fn insist<T, Try: Future<Output = Result<T, Fault>>>(
        &self,
        mut attempt: impl FnMut() -> Try,
    ) -> Going<Option<T>> {
        let mut failures = 0;
        loop {
            match attempt().await {
                Err(Fault::Passing(_)) => failures += 1,
                done => return Ok(done.ok()),
            }
            self.sleep(pause(failures)).await?;
        }
    }
}
