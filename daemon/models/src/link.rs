//! One provider and model, ready to be asked.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use odek_core::{Prompt, Reply, Spend, Usage};
use odek_settings::Environment;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Url};
use serde_json::Value;

use crate::assembly::Assembly;
use crate::body::Encoder;
use crate::concessions::Concessions;
use crate::credentials::{Credential, Key};
use crate::error::Fault;
use crate::exchange::{exchange, fetch};
use crate::local::LocalWorker;
use crate::refusal::{Cause, Refusal};
use crate::settings::Patience;
use crate::target::Target;
use crate::tuning::Tuning;
use crate::vendors::Quirk;
use crate::wire::Request;
use crate::{ModelError, Sink, catalog};

/// Below this many tokens every model has room, so no provider is asked for its window.
const ALWAYS_FITS: u64 = 3000;

/// A server may be restarted with a larger window.
const STATED_WINDOW_LIFE: Duration = Duration::from_secs(600);
const MOST_TUNINGS: usize = 8;

pub(crate) struct Link {
    pub target: Target,
    pub credential: Credential,
    pub transport: Transport,
    pub lore: Arc<Mutex<Lore>>,
    pub stream: bool,
    pub patience: Patience,
    /// What its last request used, until that is taken.
    pub unsettled: Mutex<Option<Used>>,
}

pub(crate) enum Transport {
    Http(Client),
    Local(Arc<LocalWorker>, Environment),
}

impl Transport {
    pub async fn client(&self) -> Result<Client, Fault> {
        match self {
            Self::Http(client) => Ok(client.clone()),
            Self::Local(worker, environment) => worker.client(environment).await,
        }
    }
}

/// What all runs have learnt about one model at one address.
#[derive(Default)]
pub(crate) struct Lore {
    pub cooling_until: Option<Instant>,
    /// What it has refused under each tuning: it may have objected only to a value.
    concessions: Vec<(Tuning, Concessions)>,
    /// The window that the provider named when it refused a prompt, and when.
    pub stated_window: Option<(u64, Instant)>,
    /// What its catalog said, once it has been asked.
    pub listed_window: Option<Option<u64>>,
}

impl Lore {
    fn concessions(&mut self, tuning: &Tuning) -> &mut Concessions {
        let known = self.concessions.iter().position(|(own, _)| own == tuning);
        let entry =
            known.map_or_else(|| (tuning.clone(), Concessions::default()), |at| self.concessions.remove(at));
        self.concessions.truncate(MOST_TUNINGS);
        self.concessions.insert(0, entry);
        &mut self.concessions[0].1
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Used {
    pub usage: Usage,
    /// The bytes of content that came, and whether that was the whole reply.
    pub written: usize,
    pub is_whole: bool,
}

/// Notes what a request has used however it ends, also if it is dropped.
struct Metered<'a> {
    reply: Assembly<'a>,
    link: &'a Link,
}

impl Drop for Metered<'_> {
    fn drop(&mut self) {
        let used = Used {
            usage: self.reply.usage,
            written: self.reply.size(),
            is_whole: self.reply.finish.is_some(),
        };
        *self.link.unsettled.lock().unwrap_or_else(PoisonError::into_inner) = Some(used);
    }
}

/// One request's outcome.
pub(crate) struct Tried {
    pub outcome: Result<Reply, Fault>,
    /// What has been changed so that the same request may succeed at once.
    pub remedy: Option<String>,
}

impl Link {
    pub fn name(&self) -> String {
        format!("{}/{}", self.target.provider, self.target.model)
    }

    pub fn lore(&self) -> MutexGuard<'_, Lore> {
        self.lore.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_used(&self) -> Option<Used> {
        self.unsettled.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub fn spend(&self, usage: Usage) -> Spend {
        Spend {
            provider: self.target.provider.clone(),
            model: self.target.model.clone(),
            usage,
            cost_usd: None,
        }
    }

    pub fn error(&self, fault: Fault) -> ModelError {
        ModelError(vec![(self.name(), fault)])
    }

    /// The window as far as it is known without asking.
    pub fn known_window(&self) -> Option<u64> {
        let lore = self.lore();
        let assumed = self.target.context_window.or(lore.listed_window.flatten());
        let assumed = assumed.or(Some(self.target.family.window).filter(|window| *window > 0));
        let stated = lore.stated_window.filter(|(_, at)| at.elapsed() < STATED_WINDOW_LIFE);
        assumed.into_iter().chain(stated.map(|(window, _)| window)).min()
    }

    pub async fn window(&self, needed: u64) -> Option<u64> {
        let is_unasked = self.lore().listed_window.is_none();
        if is_unasked
            && needed > ALWAYS_FITS
            && self.target.context_window.is_none()
            && !self.target.is_local()
        {
            let listed = catalog::window(self).await;
            let may_tell_later = listed.is_none() && self.target.vendor.has(Quirk::WindowOfLoadedModel);
            self.lore().listed_window = (!may_tell_later).then_some(listed);
        }
        self.known_window()
    }

    pub async fn client(&self) -> Result<Client, Fault> {
        self.transport.client().await
    }

    /// Adds the key, and the headers that the format needs with any request.
    pub fn signed(&self, request: RequestBuilder, key: Option<&Key>) -> RequestBuilder {
        let headers = key.into_iter().flat_map(|key| &key.headers);
        let request = headers.fold(request, |request, (name, value)| request.header(*name, value));
        self.target.format.wire().authorize(request, key)
    }

    pub async fn get(&self, url: Url) -> Result<Value, Fault> {
        self.get_as(url, self.credential.key().await?.as_ref()).await
    }

    pub async fn get_as(&self, url: Url, key: Option<&Key>) -> Result<Value, Fault> {
        let fetched = fetch(self.signed(self.client().await?.get(url), key)).await;
        fetched.map_err(|fault| key.iter().fold(fault, |fault, key| fault.without(&key.secret)))
    }

    pub async fn ask(&self, encoder: &mut Encoder, prompt: Prompt<'_>, sink: Sink<'_>) -> Tried {
        let mut metered = Metered { reply: Assembly::new(sink), link: self };
        let key = match self.credential.key().await {
            Ok(key) => key,
            Err(fault) => return Tried { outcome: Err(fault), remedy: None },
        };
        let (concessions, omissions) =
            (*self.lore().concessions(&self.target.tuning), encoder.omissions(prompt));
        let request = Request { target: &self.target, prompt, stream: self.stream, concessions, omissions };
        let Err(fault) = self.send(encoder, &request, key.as_ref(), &mut metered.reply).await else {
            return Tried { outcome: Ok(metered.reply.take_reply(&self.target)), remedy: None };
        };
        let remedy = self.remedy(&fault, encoder, &request, key.as_ref()).await;
        Tried { outcome: Err(key.iter().fold(fault, |fault, key| fault.without(&key.secret))), remedy }
    }

    async fn send(
        &self,
        encoder: &mut Encoder,
        request: &Request<'_>,
        key: Option<&Key>,
        reply: &mut Assembly<'_>,
    ) -> Result<(), Fault> {
        let wire = request.wire();
        let post = self.signed(wire.post(&self.client().await?, request), key);
        let post = post.header(CONTENT_TYPE, "application/json").body(encoder.body(wire, request));
        exchange(post, request, self.patience, reply).await
    }

    async fn remedy(
        &self,
        fault: &Fault,
        encoder: &mut Encoder,
        request: &Request<'_>,
        key: Option<&Key>,
    ) -> Option<String> {
        match (fault, &self.transport) {
            (Fault::Unreachable { .. }, Transport::Local(worker, _)) => {
                // It went idle just as it was needed; the next attempt starts another.
                worker.forget().await;
                None
            }
            (Fault::Refused(refusal), _) if refusal.cause() == Cause::Request => {
                encoder.omit(refusal, request).or_else(|| self.concede(refusal, request)).map(str::to_owned)
            }
            (Fault::Refused(refusal), _) => self.credential.recover(key?, refusal).await,
            _ => None,
        }
    }

    /// Goes by what the request held, since another run may have learnt the same since it was made.
    fn concede(&self, refusal: &Refusal, request: &Request<'_>) -> Option<&'static str> {
        let wire = request.wire();
        let rule = request.concessions.next(wire.concessions(), &wire.envelope(request), refusal)?;
        self.lore().concessions(&self.target.tuning).add(rule.concession);
        Some(rule.remedy)
    }
}
