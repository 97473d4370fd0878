//! Turns a request into what a run needs, and into the records that open it.

use std::path::Path;
use std::sync::Arc;

use chrono::TimeDelta;
use odek_core::{Confinement, Epoch, Header, Record, RunStart, Session, UserMessage, preview};
use odek_exec::{BackgroundSettings, ExecSettings, JobSettings, Lasting, Vault};
use odek_mcp::{McpSettings, Pool};
use odek_models::{Chain, ModelSettings, Models, Opened, Setting};
use odek_policy::{Gate, PolicySettings, Redactor};
use odek_settings::{SettingsError, Sources};
use odek_store::Store;
use odek_web::WebSettings;
use serde_json::Value;

use crate::authority::Authority;
use crate::berth::{Berth, Berths};
use crate::budget::{Daily, Purse};
use crate::confinement::{self, Confined, Place};
use crate::planning::{PlanTool, Planning, PlanningSettings};
use crate::prompt::{self, Surroundings};
use crate::settings::RunSettings;
use crate::toolbox::Toolbox;
use crate::toolsets::{self, Belongings, Offer};
use crate::{
    BudgetSettings, Guard, GuardSettings, Presence, RunError, RunRequest, Zone, inheritance, servers,
};

const TASK_PREVIEW: usize = 200;

pub(crate) struct Setup {
    pub chain: Chain,
    pub purse: Purse,
    pub toolbox: Toolbox,
    pub berth: Berth,
    pub redactor: Redactor,
    pub opening: Vec<Record>,
}

/// What a run has that does not come from its model.
pub(crate) struct Equipment {
    pub toolbox: Toolbox,
    pub berth: Berth,
    system: String,
    sandboxed: bool,
}

pub(crate) struct Shared<'a> {
    pub home: &'a Path,
    pub models: &'a Models,
    pub daily: &'a Arc<Daily>,
    pub store: &'a Store,
    pub berths: &'a Berths,
    pub servers: &'a Pool,
}

/// Every section that a run reads.
struct Settings {
    run: RunSettings,
    budget: BudgetSettings,
    model: ModelSettings,
    exec: ExecSettings,
    jobs: JobSettings,
    policy: PolicySettings,
    guard: GuardSettings,
    web: WebSettings,
    planning: Planning,
    mcp: McpSettings,
}

impl Settings {
    fn read(sources: &mut Sources) -> Result<Self, SettingsError> {
        let model = ModelSettings::read(sources)?;
        Ok(Self {
            run: sources.read()?,
            budget: BudgetSettings::read(sources)?,
            model,
            exec: sources.read()?,
            jobs: sources.read::<BackgroundSettings>()?.background,
            policy: sources.read()?,
            guard: sources.read()?,
            web: sources.read()?,
            planning: sources.read::<PlanningSettings>()?.planning,
            mcp: McpSettings::read(sources)?,
        })
    }
}

pub fn check_settings(sources: &mut Sources) -> Result<(), SettingsError> {
    Settings::read(sources).map(drop)
}

/// A request on its way to becoming a run.
struct Preparation<'a> {
    request: RunRequest,
    session: &'a Session,
    shared: Shared<'a>,
    inherited: Value,
}

pub(crate) async fn prepare(
    mut request: RunRequest,
    session: &Session,
    shared: Shared<'_>,
) -> Result<Setup, RunError> {
    if !request.header.workspace.is_dir() {
        return Err(RunError::NoWorkspace(request.header.workspace));
    }
    let inherited = inheritance::inherited(session.options(), &request)?;
    request.sources.inherit(inherited.clone());
    let mut settings = Settings::read(&mut request.sources)?;
    if request.presence == Presence::Scheduled {
        settings.policy.restrict_to_job();
    }
    request.warnings.extend(request.sources.warnings().into_iter().chain(settings.policy.warning()));
    Preparation { request, session, shared, inherited }.complete(settings).await
}

/// For a session with no model, with what to warn of.
pub(crate) async fn prepare_tools(
    mut request: RunRequest,
    session: &Session,
    shared: Shared<'_>,
) -> Result<(Equipment, Redactor, Vec<String>), RunError> {
    let mut settings = Settings::read(&mut request.sources)?;
    settings.planning.enabled = false;
    let redactor = Redactor::of(request.sources.secrets());
    let mut preparation = Preparation { request, session, shared, inherited: Value::Null };
    let equipment = preparation.equip(&mut settings, false, &redactor).await?;
    equipment.toolbox.prepare().await?;
    Ok((equipment, redactor, preparation.request.warnings))
}

impl Preparation<'_> {
    async fn complete(mut self, mut settings: Settings) -> Result<Setup, RunError> {
        let (chain, selected) = self.open_chain(&settings).await?;
        let redactor = self.redactor(&chain).await;
        let Equipment { toolbox, berth, system, sandboxed } =
            self.equip(&mut settings, chain.is_small(), &redactor).await?;
        let (provider, model) = chain.primary();
        let epoch = Epoch { provider: provider.into(), model: model.into(), system, tools: toolbox.specs() };
        require_room(&epoch, self.request.message.as_ref(), &chain)?;
        toolbox.prepare().await?;
        let run = RunStart {
            id: format!("{:032x}", fastrand::u128(..)),
            limits: settings.budget.apply_to(settings.run.limits()),
            model: model.into(),
            sandboxed,
            options: inheritance::bequeathed(
                self.inherited.take(),
                &self.request.sources,
                selected,
                settings.exec.is_on(),
            ),
        };
        self.request.lineage.open(run.limits);
        let purse = Purse {
            lineage: Arc::clone(&self.request.lineage),
            settings: settings.budget,
            daily: Arc::clone(self.shared.daily),
            presence: self.request.presence,
        };
        Ok(Setup {
            opening: self.opening(run, epoch, &redactor, &purse.settings.timezone),
            chain,
            purse,
            toolbox,
            berth,
            redactor,
        })
    }

    async fn equip(
        &mut self,
        settings: &mut Settings,
        is_small: bool,
        redactor: &Redactor,
    ) -> Result<Equipment, RunError> {
        let vault = Vault::new(self.request.sources.environment().clone(), redactor.clone());
        let (earlier, jobs) =
            self.shared.berths.get(&self.request.header.id).map(|berth| (berth.lasting, berth.jobs)).unzip();
        let Confined { executor, lasting, scene, warning } =
            self.confine(settings, vault.clone(), earlier).await?;
        let is_kept = !self.request.header.temporary && self.request.presence != Presence::Scheduled;
        let berth = Berth::new(
            jobs.unwrap_or_default(),
            settings.jobs,
            (Arc::clone(&executor), lasting),
            (is_kept, self.request.header.workspace.clone()),
        );
        let RunRequest { sources, warnings, header, presence, more_tools, lineage, .. } = &mut self.request;
        let guard =
            Guard::new(std::mem::take(&mut settings.guard), self.shared.models, sources.environment())?;
        warnings.extend(warning.into_iter().chain(guard.warning()));

        let around = Surroundings {
            home: self.shared.home,
            scene: &scene,
            small_model: is_small,
            guard: &guard,
            redactor,
        };
        let offer = Offer {
            is_small,
            has_jobs: settings.jobs.enabled,
            has_search: settings.web.has_search(),
            has_servers: settings.mcp.has_servers(),
            is_child: lineage.mandate.is_some(),
            has_planning: settings.planning.enabled,
            presence: *presence,
        };
        let names = toolsets::choose(&settings.run, sources, offer, warnings)?;
        let zone = settings.budget.timezone.clone();
        let Belongings { notes, tables, description } =
            Belongings::open(&names, &settings.run, sources, zone.clone()).await?;
        let system = prompt::system(&settings.run, &around, warnings).await? + &description;
        let (plan, shared) = (self.session.plan.clone().into(), Arc::clone(lineage));
        let planning = settings.planning;
        more_tools.push((
            odek_tools::PLAN,
            Box::new(move || Arc::new(PlanTool { plan, settings: planning, lineage: shared })),
        ));
        let more = more_tools.drain(..).filter(|(name, _)| names.contains(name)).map(|(_, make)| make());
        let web =
            names.iter().filter_map(|name| odek_web::construct(name, &settings.web, sources.environment()));
        let mut tools: Vec<_> =
            names.iter().copied().filter_map(odek_tools::construct).chain(more).chain(web).collect();
        self.shared.servers.stop_unlisted(&settings.mcp, sources, &header.workspace);
        if names.contains(&odek_mcp::ALL) {
            let filter = std::mem::take(&mut settings.run.tools).into();
            let offer = odek_mcp::offer(
                self.shared.servers,
                std::mem::take(&mut settings.mcp),
                sources,
                &header.workspace,
                filter,
            );
            tools.extend(servers::vetted(Box::pin(offer).await, &guard, redactor, warnings).await?);
        }
        let is_narrowed = inheritance::is_narrowed(&self.inherited, sources);
        let (sandboxed, has_network) = (scene.confinement == Confinement::Sandboxed, scene.is_connected);
        let patience = patience(*presence, &settings.policy);
        let authority = Authority::new(
            Gate::new(&settings.policy, scene),
            self.shared.store.clone(),
            header.workspace.clone(),
            patience,
            lineage.mandate,
        );
        let toolbox = Toolbox::new(
            tools,
            authority,
            guard,
            odek_tools::Context {
                executor,
                redactor: redactor.clone(),
                jobs: berth.jobs.clone(),
                job_settings: settings.jobs,
                jobs_outlive_run: is_kept,
                has_network,
                is_narrowed,
                notes,
                tables,
            },
            (vault, sources.lendable()),
        );

        Ok(Equipment { toolbox, berth, system, sandboxed })
    }

    async fn open_chain(
        &mut self,
        settings: &Settings,
    ) -> Result<(Chain, Option<(String, String)>), RunError> {
        let RunRequest { sources, promoted, header, warnings, presence, .. } = &mut self.request;
        let promoted = promoted.as_deref().filter(|_| !inheritance::is_pinned(&self.inherited, sources));
        let setting = Setting {
            settings: &settings.model,
            environment: sources.environment(),
            directory: &header.workspace,
        };
        let opened = self.shared.models.open(setting, promoted).await;
        let Opened { chain, selected, warnings: left_out } =
            opened.map_err(|source| RunError::Model { source, ignored: sources.warnings() })?;
        warnings.extend(left_out);
        settings.budget.require_prices(chain.models().map(|(_, model)| model), presence.is_unattended())?;
        Ok((chain, selected))
    }

    async fn redactor(&self, chain: &Chain) -> Redactor {
        let mut redactor = Redactor::for_session(&self.request.header.id);
        self.request.sources.secrets().into_iter().for_each(|(name, value)| redactor.add(name, value));
        chain.secrets().await.iter().for_each(|key| redactor.add("api_key", key));
        redactor
    }

    async fn confine(
        &self,
        settings: &mut Settings,
        vault: Vault,
        earlier: Option<Lasting>,
    ) -> Result<Confined, RunError> {
        let RunRequest { sources, header, message, .. } = &self.request;
        let is_required = confinement::settle(&mut settings.exec, &settings.run, sources, self.session);
        let place = Place {
            workspace: &header.workspace,
            odek_home: self.shared.home,
            session_dir: self.shared.store.files_of(&header.id),
            attached: confinement::attached(self.session, message.as_ref(), &header.workspace),
            earlier,
        };

        confinement::confine((&settings.exec, &settings.run), is_required, place, sources, vault).await
    }

    fn opening(self, run: RunStart, epoch: Epoch, redactor: &Redactor, zone: &Zone) -> Vec<Record> {
        let RunRequest { header, mut message, refs, mut warnings, presence, .. } = self.request;
        let texts = message.iter_mut().flat_map(UserMessage::texts_mut);
        if texts.filter_map(|text| redactor.redact_in_place(text)).count() > 0 {
            warnings.push("hid a secret in your message from the model; put it in secrets.env, and a command can borrow it by name".into());
        }
        let task = preview(message.as_ref().map_or("", |message| &message.text), TASK_PREVIEW);
        if header.profile.is_some() || header.origin.job().is_some() || presence == Presence::Chat {
            message.iter_mut().for_each(|message| zone.stamp(message));
        }
        let is_headless = self.session.header.workspace.as_os_str().is_empty();
        let mut opening = Vec::from_iter(is_headless.then_some(Record::Session(Header { task, ..header })));
        opening.push(Record::Run(run));
        opening.extend((epoch != self.session.epoch).then_some(Record::Epoch(epoch)));
        opening.extend(refs.into_iter().map(Record::Ref));
        opening.extend(warnings.into_iter().map(Record::Notice));
        opening.extend(message.map(Record::User));
        opening
    }
}

/// How long a question may wait, if one may be asked.
fn patience(presence: Presence, policy: &PolicySettings) -> Option<TimeDelta> {
    let can_ask = match presence {
        Presence::Interactive | Presence::Chat => true,
        Presence::Waiting | Presence::Scheduled => false,
        Presence::Detached => !policy.answers_for_the_absent(),
    };
    can_ask.then(|| TimeDelta::seconds(policy.approval_seconds().into()))
}

fn require_room(epoch: &Epoch, message: Option<&UserMessage>, chain: &Chain) -> Result<(), RunError> {
    let Some(window) = chain.known_window() else { return Ok(()) };
    match (message.map_or(0, UserMessage::least_tokens), epoch.crowds(window)) {
        (tokens, _) if tokens > window => Err(RunError::MessageTooLong { tokens, window }),
        (_, Some(tokens)) => Err(RunError::PromptTooLong { tokens, window }),
        _ => Ok(()),
    }
}
