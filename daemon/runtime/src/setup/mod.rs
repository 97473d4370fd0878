//! Turns a request into what a run needs, and into the records that open it.

mod equipment;

use std::path::Path;
use std::sync::Arc;

use odek_core::{Attachment, Epoch, Header, Record, RunStart, Session, UserMessage, preview};
use odek_exec::{BackgroundSettings, ExecSettings, JobSettings};
use odek_mcp::{McpSettings, Pool};
use odek_models::{Chain, ModelSettings, Models, Opened, Setting};
use odek_policy::{PolicySettings, Redactor};
use odek_recall::{Recall, RecallSettings};
use odek_settings::{SettingsError, Sources};
use odek_store::Store;
use odek_undo::Checkpoints;
use odek_web::WebSettings;
use serde_json::Value;

use self::equipment::{Equipment, User};
use crate::berth::{Berth, Berths};
use crate::budget::{Daily, Purse};
use crate::checkpoint::{Checkpoint, UndoSettings, undo_scope};
use crate::planning::{Planning, PlanningSettings};
use crate::settings::RunSettings;
use crate::telemetry::{Exporter, TelemetrySettings};
use crate::toolbox::Toolbox;
use crate::{BudgetSettings, GuardSettings, Presence, RunError, RunRequest, Zone, inheritance};

const TASK_PREVIEW: usize = 200;

pub(crate) struct Setup {
    pub chain: Chain,
    pub purse: Purse,
    pub toolbox: Toolbox,
    pub berth: Berth,
    pub redactor: Redactor,
    pub opening: Vec<Record>,
    pub exporter: Option<Exporter>,
}

pub(crate) struct Shared<'a> {
    pub home: &'a Path,
    pub models: &'a Models,
    pub daily: &'a Arc<Daily>,
    pub store: &'a Store,
    pub berths: &'a Berths,
    pub servers: &'a Pool,
    pub recall: &'a Arc<Recall>,
    pub checkpoints: &'a Arc<Checkpoints>,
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
    recall: RecallSettings,
    undo: UndoSettings,
    telemetry: TelemetrySettings,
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
            recall: sources.read()?,
            undo: sources.read()?,
            telemetry: sources.read()?,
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
    let equipment = preparation.equip(&mut settings, User::Program, &redactor).await?;
    equipment.toolbox.prepare().await?;
    Ok((equipment, redactor, preparation.request.warnings))
}

pub(crate) async fn rehearse(
    mut request: RunRequest,
    is_small: bool,
    messages: &[UserMessage],
    shared: Shared<'_>,
) -> Result<(Epoch, Vec<Vec<Attachment>>), RunError> {
    let (mut settings, redactor) =
        (Settings::read(&mut request.sources)?, Redactor::of(request.sources.secrets()));
    let session = Session::new(&request.header.id, chrono::Utc::now());
    let mut preparation = Preparation { request, session: &session, shared, inherited: Value::Null };
    let Equipment { toolbox, berth, system, .. } =
        preparation.equip(&mut settings, User::of_model(is_small), &redactor).await?;
    let mut skills = Vec::new();
    for message in messages {
        skills.push(toolbox.mind.skills_for(message.words(), &mut Vec::new()).await);
    }
    berth.close().await;
    Ok((Epoch { system, tools: toolbox.specs(), ..Epoch::default() }, skills))
}

impl Preparation<'_> {
    async fn complete(mut self, mut settings: Settings) -> Result<Setup, RunError> {
        let (chain, selected) = self.open_chain(&settings).await?;
        let redactor = self.redactor(&chain).await;
        let Equipment { toolbox, berth, system, sandboxed } =
            self.equip(&mut settings, User::of_model(chain.is_small()), &redactor).await?;
        let (provider, model) = chain.primary();
        let epoch = Epoch { provider: provider.into(), model: model.into(), system, tools: toolbox.specs() };
        require_room(&epoch, self.request.message.as_ref(), &chain)?;
        toolbox.prepare().await?;
        let recalled = match &self.request.message {
            Some(message) => toolbox.mind.recall_for(self.session, message, &mut self.request.warnings).await,
            None => Vec::new(),
        };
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
        let exporter = self.observe(&settings.undo, settings.telemetry, &redactor);
        let purse = Purse {
            job: self.request.header.origin.job().map(str::to_owned),
            lineage: Arc::clone(&self.request.lineage),
            settings: settings.budget,
            daily: Arc::clone(self.shared.daily),
            presence: self.request.presence,
        };
        Ok(Setup {
            exporter,
            opening: self.opening(run, epoch, recalled, &redactor, &purse.settings.timezone),
            chain,
            purse,
            toolbox,
            berth,
            redactor,
        })
    }

    /// Sets up what follows the run from outside: its checkpoint, and the export of its trace.
    fn observe(
        &mut self,
        undo: &UndoSettings,
        telemetry: TelemetrySettings,
        redactor: &Redactor,
    ) -> Option<Exporter> {
        let RunRequest { sources, header, lineage, warnings, .. } = &mut self.request;
        let scope = lineage.is_top().then(|| undo_scope(sources, &header.workspace, redactor.clone()));
        if let Some(checkpoint) =
            scope.and_then(|scope| Checkpoint::new(undo, self.shared.checkpoints, scope, &header.id))
        {
            let _ = lineage.checkpoint.set(checkpoint);
        }
        Exporter::new(telemetry, self.shared.models, sources.environment(), lineage)
            .map_err(|fault| warnings.push(fault))
            .ok()?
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

    fn opening(
        self,
        run: RunStart,
        epoch: Epoch,
        recalled: Vec<Attachment>,
        redactor: &Redactor,
        zone: &Zone,
    ) -> Vec<Record> {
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
        opening.extend(message.map(|message| Record::User(UserMessage { recalled, ..message })));
        opening
    }
}

fn require_room(epoch: &Epoch, message: Option<&UserMessage>, chain: &Chain) -> Result<(), RunError> {
    let Some(window) = chain.known_window() else { return Ok(()) };
    match (message.map_or(0, UserMessage::least_tokens), epoch.crowds(window)) {
        (tokens, _) if tokens > window => Err(RunError::MessageTooLong { tokens, window }),
        (_, Some(tokens)) => Err(RunError::PromptTooLong { tokens, window }),
        _ => Ok(()),
    }
}
