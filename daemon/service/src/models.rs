//! `odek model`, `models` and `auth`.

use std::path::PathBuf;

use odek_models::{Catalog, Login, ModelSettings, Opened, Setting, Standing, Verdict};
use odek_runtime::BudgetSettings;
use odek_settings::Sources;

use crate::{Caller, Service, ServiceError};

pub struct ModelChain {
    /// Each as `provider/model`, the primary first.
    pub models: Vec<String>,
    /// Where the primary comes from: `settings`, `switch` or `once`.
    pub source: &'static str,
    pub warnings: Vec<String>,
}

/// The providers as one caller's settings have them.
pub(crate) struct Providers {
    pub sources: Sources,
    settings: ModelSettings,
    directory: PathBuf,
}

impl Providers {
    pub fn setting(&self) -> Setting<'_> {
        Setting {
            settings: &self.settings,
            environment: self.sources.environment(),
            directory: &self.directory,
        }
    }
}

impl Service {
    pub(crate) fn providers(&self, caller: Caller) -> Result<Providers, ServiceError> {
        let directory = caller.directory.clone();
        let mut sources = self.sources(caller, &directory)?;
        Ok(Providers { settings: ModelSettings::read(&mut sources)?, sources, directory })
    }

    pub async fn model_chain(&self, caller: Caller) -> Result<ModelChain, ServiceError> {
        let providers = self.providers(caller)?;
        let switched = self.switch.current(&providers.sources)?;
        let promoted = switched.as_ref().map(|switched| switched.model.as_str());
        let Opened { chain, mut warnings, .. } =
            self.runtime.models().open(providers.setting(), promoted).await?;
        warnings.extend_from_slice(providers.sources.warnings_so_far());
        let models: Vec<_> = chain.models().map(|(provider, model)| format!("{provider}/{model}")).collect();
        let in_force = switched.filter(|switched| models.first() == Some(&switched.model));
        let source = in_force.map_or("settings", |switched| if switched.is_once { "once" } else { "switch" });
        Ok(ModelChain { models, source, warnings })
    }

    pub async fn catalogs(
        &self,
        caller: Caller,
        provider: Option<&str>,
    ) -> Result<Vec<Catalog>, ServiceError> {
        Ok(self.runtime.models().catalogs(self.providers(caller)?.setting(), provider).await)
    }

    pub async fn switch_model(
        &self,
        caller: Caller,
        name: &str,
        once: bool,
    ) -> Result<ModelChain, ServiceError> {
        let (providers, models) = (self.providers(caller.clone())?, self.runtime.models());
        let model = models.resolve(providers.setting(), name).await?;
        let doubt = models
            .is_unlisted(providers.setting(), &model)
            .await
            .then(|| format!("its provider does not list {model}; `odek model verify` checks it"));
        self.switch.set(&providers.sources, model, once)?;
        let mut chain = self.model_chain(caller).await?;
        chain.warnings.extend(doubt);
        Ok(chain)
    }

    pub async fn reset_model(&self, caller: Caller) -> Result<ModelChain, ServiceError> {
        self.switch.reset(&self.providers(caller.clone())?.sources)?;
        self.model_chain(caller).await
    }

    /// Checks the current model, or checks the one named and switches to it if it passes.
    pub async fn verify_model(
        &self,
        caller: Caller,
        name: Option<&str>,
        once: bool,
    ) -> Result<Verdict, ServiceError> {
        let (mut providers, models) = (self.providers(caller.clone())?, self.runtime.models());
        let budget = BudgetSettings::read(&mut providers.sources)?;
        self.runtime.require_allowance(&budget)?;
        let model = match name {
            Some(name) => models.resolve(providers.setting(), name).await?,
            None => self.model_chain(caller).await?.models.into_iter().next().unwrap_or_default(),
        };
        let verdict = models.verify(providers.setting(), &model).await?;
        self.runtime.charge(budget, &verdict.spent)?;
        if name.is_some() && verdict.passed() {
            self.switch.set(&providers.sources, model, once)?;
        }
        Ok(verdict)
    }

    /// Each account, and what was ignored of the settings. It runs each `api_key_cmd` that has not run yet.
    pub async fn accounts(&self, caller: Caller) -> Result<(Vec<Standing>, Vec<String>), ServiceError> {
        let providers = self.providers(caller)?;
        let standings = self.runtime.models().standings(providers.setting()).await;
        Ok((standings, providers.sources.warnings_so_far().to_vec()))
    }

    pub async fn log_in(
        &self,
        caller: Caller,
        provider: &str,
        account: Option<&str>,
    ) -> Result<Login, ServiceError> {
        Ok(self.runtime.models().log_in(self.providers(caller)?.setting(), provider, account).await?)
    }

    pub async fn log_out(&self, provider: &str, account: Option<&str>) -> Result<Vec<String>, ServiceError> {
        Ok(self.runtime.models().log_out(provider, account).await?)
    }
}
