//! What all runs share, and the making of one run's chain from it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use odek_proto::Home;
use odek_settings::Environment;
use reqwest::{Client, Url};

use crate::credentials::Keyring;
use crate::http::Clients;
use crate::link::{Link, Lore, Transport};
use crate::local::{LocalWorker, download_environment};
use crate::target::{Choice, Target};
use crate::vendors::Quirk;
use crate::{Chain, ModelSettings, SetupError};

pub struct Models {
    clients: Arc<Clients>,
    pub(crate) keyring: Arc<Keyring>,
    local: Arc<LocalWorker>,
    lore: Mutex<HashMap<String, Arc<Mutex<Lore>>>>,
}

/// The settings of one run, and where it is.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub settings: &'a ModelSettings,
    pub environment: &'a Environment,
    /// What a model's path is relative to.
    pub directory: &'a Path,
}

pub struct Opened {
    pub chain: Chain,
    /// The provider and model that the settings select, whatever was promoted over them.
    pub selected: Option<(String, String)>,
    /// Why a model was left out of the chain.
    pub warnings: Vec<String>,
}

impl Models {
    pub fn new(home: Home) -> Self {
        let clients = Arc::default();
        let keyring = Arc::new(Keyring::new(&home, Arc::clone(&clients)));
        Self { clients, keyring, local: Arc::new(LocalWorker::new(home)), lore: Mutex::default() }
    }

    /// The chain: `promoted` (a `provider/model`) if given, the selected provider, then the fallbacks.
    pub async fn open(&self, setting: Setting<'_>, promoted: Option<&str>) -> Result<Opened, SetupError> {
        let (mut links, mut warnings) = (Vec::new(), Vec::new());
        let selected_id = self.selected_provider(setting).ok();
        if let Some(text) = promoted {
            match self.ready_link(setting, Choice::parse(text, selected_id), &mut warnings).await {
                Ok(link) => links.push(link),
                Err(error) => warnings
                    .push(format!("ignored the switch to {text}: {error}; `odek model reset` ends it")),
            }
        }
        let selected = match self.selected_provider(setting) {
            Ok(provider) => self.ready_link(setting, Choice::selected(provider), &mut warnings).await,
            Err(error) => Err(error),
        };
        let names =
            selected.as_ref().ok().map(|link| (link.target.provider.clone(), link.target.model.clone()));
        match selected {
            Ok(link) => links.push(link),
            Err(error) if links.is_empty() => return Err(error),
            Err(SetupError::NoProvider { .. }) => {}
            Err(error) => warnings.push(format!("the configured provider cannot stand in: {error}")),
        }
        for text in &setting.settings.selection.fallback {
            match self.ready_link(setting, Choice::parse(text, selected_id), &mut warnings).await {
                Ok(link) => links.push(link),
                Err(error) => warnings.push(format!("ignored the fallback {text}: {error}")),
            }
        }
        warnings.extend(
            links.first().into_iter().flat_map(|link| setting.settings.tuning.unheeded(&link.target)),
        );
        let mut seen = std::collections::HashSet::new();
        links.retain(|link| seen.insert(link.name()));
        Ok(Opened { chain: Chain::new(links), selected: names, warnings })
    }

    /// A client that reaches `url` as this environment says, for other services than models too.
    pub fn client_for(&self, url: &Url, environment: &Environment) -> Result<Client, SetupError> {
        self.clients.for_url(url, environment)
    }

    pub(crate) fn local_transport(&self, environment: &Environment) -> Transport {
        Transport::Local(Arc::clone(&self.local), download_environment(environment))
    }

    pub(crate) fn selected_provider<'a>(&self, setting: Setting<'a>) -> Result<&'a str, SetupError> {
        crate::target::selected_provider(setting.settings, |provider| self.keyring.has(setting, provider))
    }

    /// A link that has a usable key, if it needs one. A pool's broken accounts are warned of.
    pub(crate) async fn ready_link(
        &self,
        setting: Setting<'_>,
        choice: Choice<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Link, SetupError> {
        let link = self.link(setting, choice)?;
        let standings = link.credential.standings().await;
        let faults: Vec<_> =
            standings.iter().filter_map(|own| Some((&own.account, own.fault.clone()?))).collect();
        let provider = link.target.provider.clone();
        if let Some((_, why)) = faults.first().filter(|_| faults.len() == standings.len()) {
            return Err(SetupError::Credential { provider, why: why.clone() });
        }
        warnings.extend(
            faults
                .iter()
                .map(|(account, why)| format!("ignored the account `{account}` of {provider}: {why}")),
        );
        Ok(link)
    }

    pub(crate) fn link(&self, setting: Setting<'_>, choice: Choice<'_>) -> Result<Link, SetupError> {
        let Setting { settings, environment, .. } = setting;
        let target = Target::resolve(setting, choice)?;
        let credential = self.keyring.credential(setting, &target)?;
        let transport = if target.is_local() {
            self.local_transport(environment)
        } else {
            Transport::Http(self.clients.for_url(&target.base_url, environment)?)
        };
        let identity =
            format!("{} {} {} {:?}", target.provider, target.base_url, target.model, target.context_window);
        let lore =
            Arc::clone(self.lore.lock().unwrap_or_else(PoisonError::into_inner).entry(identity).or_default());
        // The worker reports its download in the stream.
        let stream = settings.selection.stream || target.is_local() || target.vendor.has(Quirk::StreamsOnly);
        Ok(Link {
            unsettled: Mutex::default(),
            target,
            credential,
            transport,
            lore,
            stream,
            patience: settings.selection.llm,
        })
    }
}
