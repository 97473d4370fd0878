//! The first run. A flag answers its question; with nobody at the terminal, a question without one is skipped.

use std::process::ExitCode;

use clap::Args;
use odek_proto::v1::config_client::ConfigClient;
use odek_proto::v1::models_client::ModelsClient;
use odek_proto::v1::{SetSecretRequest, SwitchRequest};
use serde_json::{Value, json};

use super::{config, keyboard, service, telegram};
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

const PROVIDERS: &str = "Provider (deepseek, openai, anthropic, gemini, openrouter, ollama, local, another built-in one, or your server's address)";
const KEYLESS: [&str; 4] = ["ollama", "llamacpp", "local", "codex"];
const OWN_SERVER: &str = "custom";
const BRAVE_KEY: &str = "BRAVE_API_KEY";

#[derive(Args)]
pub(super) struct Setup {
    /// A built-in provider, or a name for the server at --base-url
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// Its model, if not its default one
    #[arg(long)]
    model: Option<String>,
    /// The address of an OpenAI-compatible server
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Save this variable's value as the provider's key [default: its own, such as OPENAI_API_KEY]
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Save the provider without trying it
    #[arg(long)]
    no_check: bool,
    /// Such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// A SearXNG's address, or `brave`, whose key is taken from BRAVE_API_KEY
    #[arg(long, value_name = "ENGINE")]
    search: Option<String>,
    /// Pair a Telegram bot, whose token is read from standard input
    #[arg(long)]
    telegram: bool,
    /// Have systemd keep the daemon running
    #[arg(long)]
    service: bool,
    /// Ask nothing, even at a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    report: Report,
}

/// What is tried before any of it is saved.
struct Provider {
    id: String,
    model: Option<String>,
    base_url: Option<String>,
    key: Option<String>,
}

impl Setup {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, mut done) = (Connection::open().await?, Vec::new());
        done.extend(self.provider(&mut daemon).await?.then_some("provider"));
        done.extend(self.timezone(&mut daemon).await?.then_some("timezone"));
        done.extend(self.search(&mut daemon).await?.then_some("search"));
        if self.telegram || self.agrees("Talk to odek on Telegram?").await {
            telegram::pair(&mut daemon, &self.report).await?;
            done.push("telegram");
        }
        if self.service || self.agrees("Keep odek running from boot, for jobs and chats?").await {
            service::install().await?;
            done.push("service");
        }
        let text = match done.join(", ") {
            none if none.is_empty() && !self.asks() => {
                return Err(CtlError::Usage(
                    "nobody is here to ask; pass flags, as `odek setup --help` shows",
                ));
            }
            none if none.is_empty() => "Nothing was changed.".into(),
            done => format!("Set up: {done}. Try `odek run \"say hello\"`."),
        };
        self.report.print(&json!({"set_up": done}), text).map(|()| ExitCode::SUCCESS)
    }

    fn asks(&self) -> bool {
        !self.yes && keyboard::is_present()
    }

    async fn agrees(&self, question: &str) -> bool {
        self.asks() && keyboard::agrees(question).await
    }

    async fn answer(&self, flag: &Option<String>, question: &str, on_enter: &str) -> Option<String> {
        if flag.is_some() || !self.asks() {
            return flag.clone();
        }
        keyboard::line(&format!("{question} [{on_enter}]: ")).await.filter(|line| !line.is_empty())
    }

    fn secret(&self, variable: &str) -> Option<String> {
        let ask = || self.asks().then(|| keyboard::secret(&format!("{variable} (not shown) [skip]: ")))?;
        std::env::var(variable)
            .ok()
            .filter(|key| !key.is_empty())
            .or_else(ask)
            .map(|key| key.trim().to_owned())
    }

    async fn provider(&self, daemon: &mut Connection) -> Result<bool, CtlError> {
        let present = config::get(daemon, "provider").await?;
        let present = present.as_ref().and_then(Value::as_str).filter(|id| !id.is_empty());
        loop {
            let Some(provider) = self.choose(daemon, present).await? else { return Ok(false) };
            match if self.no_check { Ok(()) } else { provider.verify(daemon).await } {
                Ok(()) => return provider.save(daemon, present).await.map(|()| true),
                Err(error) if self.asks() && self.provider.is_none() && self.base_url.is_none() => {
                    render::complain(&error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn choose(
        &self,
        daemon: &mut Connection,
        present: Option<&str>,
    ) -> Result<Option<Provider>, CtlError> {
        let flag = self.provider.clone().or(self.base_url.as_ref().map(|_| OWN_SERVER.into()));
        let typed = self.answer(&flag, PROVIDERS, present.unwrap_or("skip")).await;
        let keeps_key = typed.is_none();
        let (id, base_url) =
            match typed.or(present.filter(|_| self.asks() || self.has_details()).map(str::to_owned)) {
                Some(address) if address.contains("://") => (OWN_SERVER.into(), Some(address)),
                Some(id) => (id, self.base_url.clone()),
                None if self.has_details() => {
                    return Err(CtlError::Usage("--model and --key-env need --provider"));
                }
                None => return Ok(None),
            };
        let id = match &base_url {
            Some(address) if id == OWN_SERVER => name_for(daemon, address).await?,
            _ => id,
        };
        let mut provider = Provider { id, base_url, model: None, key: None };
        provider.key = match &self.key_env {
            Some(name) => Some(
                self.secret(name).ok_or(CtlError::Usage("the variable that --key-env names is not set"))?,
            ),
            None if keeps_key || KEYLESS.contains(&&*provider.id) => None,
            None => self.secret(&provider.variable()),
        };
        provider.model = self.answer(&self.model, "Model", "the provider's usual one").await;
        Ok(Some(provider))
    }

    fn has_details(&self) -> bool {
        self.model.is_some() || self.key_env.is_some()
    }

    async fn timezone(&self, daemon: &mut Connection) -> Result<bool, CtlError> {
        while let Some(zone) =
            self.answer(&self.timezone, "Time zone, such as Europe/Berlin", "as it is").await
        {
            match config::set(daemon, "timezone", Some(zone)).await {
                Err(error) if self.timezone.is_none() => render::complain(&error.to_string()),
                saved => return saved.map(|_| true),
            }
        }
        Ok(false)
    }

    async fn search(&self, daemon: &mut Connection) -> Result<bool, CtlError> {
        let question = "Web search: a SearXNG's address, or brave";
        let (engine, address) = match self.answer(&self.search, question, "skip").await {
            None => return Ok(false),
            Some(address) if address.starts_with("http") && address.contains("://") => {
                ("searxng", Some(address))
            }
            Some(name) if name.eq_ignore_ascii_case("brave") => {
                let key =
                    self.secret(BRAVE_KEY).ok_or(CtlError::Usage("Brave needs a key; set BRAVE_API_KEY"))?;
                save_secret(daemon, BRAVE_KEY.into(), key).await?;
                ("brave", None)
            }
            Some(_) => {
                return Err(CtlError::Usage(
                    "the search engine is `brave`, or an address like http://localhost:8888",
                ));
            }
        };
        config::set(daemon, "web_search.base_url", address).await?;
        config::set(daemon, "web_search.provider", Some(engine.into())).await.map(|_| true)
    }
}

impl Provider {
    fn variable(&self) -> String {
        format!("{}_API_KEY", self.id.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }

    async fn verify(&self, daemon: &mut Connection) -> Result<(), CtlError> {
        let (mut caller, id) = (caller()?, Some(self.id.clone()));
        let chosen =
            [("PROVIDER", &id), ("MODEL", &self.model), ("BASE_URL", &self.base_url), ("API_KEY", &self.key)];
        caller
            .environment
            .extend(chosen.map(|(name, value)| (format!("ODEK_{name}"), value.clone().unwrap_or_default())));
        let request = SwitchRequest { caller: Some(caller), ..Default::default() };
        render::complain(&format!("trying {}…", self.id));
        let verified = daemon.call(async |to| ModelsClient::new(to).verify(request.clone()).await).await?;
        render::prompt(&format!("{}\n", render::visible(&render::verification(&verified))));
        let refusal = CtlError::Usage("the provider was not saved; --no-check saves it untried");
        if verified.passed { Ok(()) } else { Err(refusal) }
    }

    /// The key goes to `secrets.env`, where jobs and chats find it too.
    async fn save(self, daemon: &mut Connection, present: Option<&str>) -> Result<(), CtlError> {
        let (variable, own) = (self.variable(), |key| format!("providers.\"{}\".{key}", self.id));
        config::set(daemon, "provider", Some(self.id.clone())).await?;
        if self.model.is_some() || present != Some(&self.id) {
            config::set(daemon, "model", self.model).await?;
        }
        if self.base_url.is_some() {
            config::set(daemon, &own("base_url"), self.base_url).await?;
            config::set(daemon, "base_url", None).await?;
        }
        let Some(key) = self.key else { return Ok(()) };
        save_secret(daemon, variable.clone(), key).await?;
        for outranked in ["api_key".into(), own("api_key"), own("api_key_cmd")] {
            config::set(daemon, &outranked, None).await?;
        }
        config::set(daemon, &own("api_key_env"), Some(variable)).await.map(drop)
    }
}

/// Another server gets another name, or it would be sent the first one's key.
async fn name_for(daemon: &mut Connection, address: &str) -> Result<String, CtlError> {
    let (mut name, mut number) = (OWN_SERVER.to_owned(), 1);
    while config::get(daemon, &format!("providers.{name}.base_url"))
        .await?
        .is_some_and(|known| known != address)
    {
        number += 1;
        name = format!("{OWN_SERVER}-{number}");
    }
    Ok(name)
}

async fn save_secret(daemon: &mut Connection, name: String, value: String) -> Result<(), CtlError> {
    let request = SetSecretRequest { name, value };
    daemon.call(async |to| ConfigClient::new(to).set_secret(request.clone()).await).await.map(drop)
}
