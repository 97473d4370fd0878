//! Questions about the configured providers, outside any run.

use futures_util::future::join_all;

use crate::credentials::{Login, LoginError, Standing};
use crate::link::Link;
use crate::quota::{Allowance, Quota};
use crate::target::{Choice, Target};
use crate::vendors::{self, VENDORS};
use crate::{Listed, Models, Setting, SetupError, Verdict, catalog, verify};

/// Stands for a model where only the provider matters.
pub(crate) const ANY_MODEL: &str = "-";

pub struct Catalog {
    pub provider: String,
    pub models: Result<Vec<Listed>, String>,
}

pub struct AccountQuota {
    pub provider: String,
    pub account: String,
    pub allowances: Result<Vec<Allowance>, String>,
}

impl Models {
    /// Those in the chain, those in the settings, and those whose key or login is present.
    fn configured<'a>(&self, setting: Setting<'a>) -> Vec<&'a str> {
        let chain = setting.settings.selection.fallback.iter().map(|text| Choice::parse(text, None).provider);
        let keyed = VENDORS.iter().map(|vendor| vendor.id).filter(|id| self.keyring.has(setting, id));
        let all = self.selected_provider(setting).into_iter().chain(chain);
        let mut seen = std::collections::HashSet::new();
        all.chain(setting.settings.credentials.providers())
            .chain(keyed)
            .filter(|id| seen.insert(*id))
            .collect()
    }

    fn choice<'a>(&self, setting: Setting<'a>, text: &'a str) -> Choice<'a> {
        Choice::parse(text, self.selected_provider(setting).ok())
    }

    fn provider_link(&self, setting: Setting<'_>, provider: &str) -> Result<Link, SetupError> {
        let choice = self.choice(setting, provider);
        match self.link(setting, choice) {
            Err(SetupError::NoModel { .. }) => self.link(setting, Choice { model: ANY_MODEL, ..choice }),
            link => link,
        }
    }

    /// The live catalog of one provider, or of each that is configured.
    pub async fn catalogs(&self, setting: Setting<'_>, only: Option<&str>) -> Vec<Catalog> {
        let list = async |provider: &str| {
            let link = self.provider_link(setting, provider).map_err(|error| error.to_string())?;
            catalog::list(&link).await.map_err(|fault| format!("{provider} {fault}"))
        };
        let providers = only.map_or_else(|| self.configured(setting), |provider| vec![provider]);
        let catalogs = join_all(providers.iter().copied().map(list)).await;
        providers
            .into_iter()
            .zip(catalogs)
            .map(|(provider, models)| Catalog { provider: provider.into(), models })
            .collect()
    }

    /// The `provider/model` that a provider, a model or both name. It adds no provider and asks for no key.
    pub async fn resolve(&self, setting: Setting<'_>, name: &str) -> Result<String, SetupError> {
        let (choice, configured) = (self.choice(setting, name), self.configured(setting));
        let fallbacks = setting.settings.selection.fallback.iter().map(|text| self.choice(setting, text));
        let selected = self.selected_provider(setting).map(Choice::selected);
        let known =
            selected.into_iter().chain(fallbacks).chain(configured.iter().map(|id| self.choice(setting, id)));
        let known: Vec<_> = known.filter_map(|choice| Target::resolve(setting, choice).ok()).collect();
        let found = known.iter().find(|target| target.provider == name.trim() || target.model == name.trim());
        let choice = match found {
            Some(target) => Choice { model: &target.model, ..self.choice(setting, &target.provider) },
            None if configured.contains(&choice.provider) => choice,
            None => match self.listed_by(setting, name.trim()).await.as_slice() {
                [] if vendors::by_id(choice.provider).is_some() => choice,
                [only] => return Ok(only.clone()),
                [] => return Err(SetupError::UnknownModel(name.into())),
                several => return Err(SetupError::AmbiguousModel(several.join(", "))),
            },
        };
        Ok(self.ready_link(setting, choice, &mut Vec::new()).await?.name())
    }

    /// Whether the provider has a catalog, and `provider/model` is not in it.
    pub async fn is_unlisted(&self, setting: Setting<'_>, model: &str) -> bool {
        let Ok(link) = self.link(setting, self.choice(setting, model)) else { return false };
        let listed = catalog::list(&link).await.unwrap_or_default();
        !listed.is_empty() && catalog::find(&listed, &link.target.model).is_none()
    }

    async fn listed_by(&self, setting: Setting<'_>, model: &str) -> Vec<String> {
        let has_it = |found: &Catalog| {
            found.models.as_ref().is_ok_and(|listed| catalog::find(listed, model).is_some())
        };
        self.catalogs(setting, None)
            .await
            .into_iter()
            .filter(has_it)
            .map(|found| format!("{}/{model}", found.provider))
            .collect()
    }

    /// Checks that `provider/model` alone: a fallback that answered for it would hide its fault.
    pub async fn verify(&self, setting: Setting<'_>, model: &str) -> Result<Verdict, SetupError> {
        Ok(verify::verify(&self.ready_link(setting, self.choice(setting, model), &mut Vec::new()).await?)
            .await)
    }

    pub async fn standings(&self, setting: Setting<'_>) -> Vec<Standing> {
        let mut standings = Vec::new();
        for provider in self.configured(setting) {
            match self.provider_link(setting, provider) {
                Ok(link) => standings.extend(link.credential.standings().await),
                Err(error) => standings.push(Standing {
                    provider: provider.into(),
                    fault: Some(error.to_string()),
                    ..Standing::default()
                }),
            }
        }
        standings
    }

    pub async fn quotas(&self, setting: Setting<'_>) -> Vec<AccountQuota> {
        let links =
            self.configured(setting).into_iter().filter_map(|id| self.provider_link(setting, id).ok());
        join_all(links.map(quotas_of)).await.into_iter().flatten().collect()
    }

    pub async fn log_in(
        &self,
        setting: Setting<'_>,
        provider: &str,
        account: Option<&str>,
    ) -> Result<Login, LoginError> {
        self.keyring.log_in(setting, provider, account).await
    }

    pub async fn log_out(&self, provider: &str, account: Option<&str>) -> Result<Vec<String>, LoginError> {
        self.keyring.log_out(provider, account).await
    }
}

async fn quotas_of(link: Link) -> Vec<AccountQuota> {
    let (Some(quota), mut found) = (link.target.vendor.quota, Vec::new()) else { return Vec::new() };
    for (account, key) in link.credential.keys().await {
        let body = match key {
            Ok(key) if quota == Quota::Utilisation && !key.is_token => continue,
            Ok(key) => link.get_as(link.target.url(quota.path()), Some(&key)).await,
            Err(fault) => Err(fault),
        };
        let provider = link.target.provider.clone();
        let allowances = body.map(|body| quota.read(&body)).map_err(|fault| format!("{provider} {fault}"));
        found.push(AccountQuota { provider, account: account.into(), allowances });
    }
    found
}
