//! What a run has that does not come from its model: its sandbox, its tools and its system prompt.

use std::mem::take;
use std::sync::Arc;

use chrono::TimeDelta;
use odek_core::Confinement;
use odek_exec::{Lasting, Vault};
use odek_policy::{Gate, PolicySettings, Redactor};
use odek_tools::{Context, Tool};

use super::{Preparation, Settings};
use crate::authority::Authority;
use crate::berth::Berth;
use crate::confinement::{self, Confined, Place};
use crate::planning::PlanTool;
use crate::prompt::{self, Surroundings};
use crate::recalling::{self, Faculties, Mind};
use crate::toolbox::Toolbox;
use crate::toolsets::{self, Belongings, Offer};
use crate::{Guard, Presence, RunError, RunRequest, inheritance, servers};

pub(crate) struct Equipment {
    pub toolbox: Toolbox,
    pub berth: Berth,
    pub(super) system: String,
    pub(super) sandboxed: bool,
}

/// Who calls the tools.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum User {
    Model,
    SmallModel,
    Program,
}

impl User {
    pub fn of_model(is_small: bool) -> Self {
        if is_small { Self::SmallModel } else { Self::Model }
    }
}

impl Preparation<'_> {
    pub(super) async fn equip(
        &mut self,
        settings: &mut Settings,
        user: User,
        redactor: &Redactor,
    ) -> Result<Equipment, RunError> {
        let vault = Vault::new(self.request.sources.environment().clone(), redactor.clone());
        let (earlier, jobs) =
            self.shared.berths.get(&self.request.header.id).map(|berth| (berth.lasting, berth.jobs)).unzip();
        let Confined { executor, lasting, scene, warning } =
            self.confine(settings, vault.clone(), earlier).await?;
        let (workspace, presence) = (self.request.header.workspace.clone(), self.request.presence);
        let is_kept = !self.request.header.temporary && presence != Presence::Scheduled;
        let berth = Berth::new(
            jobs.unwrap_or_default(),
            settings.jobs,
            (Arc::clone(&executor), lasting),
            (is_kept, workspace.clone()),
        );
        let guard = Arc::new(Guard::new(
            take(&mut settings.guard),
            self.shared.models,
            self.request.sources.environment(),
        )?);
        self.request.warnings.extend(warning.into_iter().chain(guard.warning()));

        let (mind, names) = self.choose(settings, user, &guard, redactor).await?;
        let RunRequest { sources, warnings, .. } = &mut self.request;
        let Belongings { notes, tables, description } =
            Belongings::open(&names, &settings.run, sources, settings.budget.timezone.clone()).await?;
        let around = Surroundings {
            home: self.shared.home,
            scene: &scene,
            small_model: user == User::SmallModel,
            guard: &guard,
            redactor,
        };
        let system = prompt::system(&settings.run, &around, warnings).await? + &description;
        let system = system + &mind.standing_skills(names.contains(&recalling::SKILL_LOAD), warnings).await;
        let tools = self.construct(&names, settings, &mind, &guard, redactor).await?;

        let context = Context {
            executor,
            redactor: redactor.clone(),
            jobs: berth.jobs.clone(),
            job_settings: settings.jobs,
            jobs_outlive_run: is_kept,
            has_network: scene.is_connected,
            is_narrowed: inheritance::is_narrowed(&self.inherited, &self.request.sources),
            notes,
            tables,
        };
        let (sandboxed, gate) =
            (scene.confinement == Confinement::Sandboxed, Gate::new(&settings.policy, scene));
        let authority = Authority::new(
            gate,
            self.shared.store.clone(),
            workspace,
            patience(presence, &settings.policy),
            self.request.lineage.mandate,
        );
        let toolbox =
            Toolbox::new(tools, authority, (guard, mind), context, (vault, self.request.sources.lendable()));
        Ok(Equipment { toolbox, berth, system, sandboxed })
    }

    /// The names of the run's tools, some of which depend on what there is to recall.
    async fn choose(
        &mut self,
        settings: &mut Settings,
        user: User,
        guard: &Arc<Guard>,
        redactor: &Redactor,
    ) -> Result<(Arc<Mind>, Vec<&'static str>), RunError> {
        let (is_child, allows) =
            (self.request.lineage.mandate.is_some(), |toolset| toolsets::allows(&settings.run, toolset));
        let is_guest = is_child || user == User::Program;
        let allowed = Faculties {
            memory: allows("memory") && !is_guest,
            skills: allows("skills"),
            knowledge: allows("knowledge"),
        };
        let mind = Mind::open(
            take(&mut settings.recall),
            allowed,
            &mut self.request,
            &self.shared,
            Arc::clone(guard),
            redactor,
        )
        .await;
        let offer = Offer {
            is_small: user == User::SmallModel,
            has_jobs: settings.jobs.enabled,
            has_search: settings.web.has_search(),
            has_servers: settings.mcp.has_servers(),
            has_planning: settings.planning.enabled,
            recalling: mind.tools(is_guest),
            is_child,
            presence: self.request.presence,
        };
        Ok((
            Arc::new(mind),
            toolsets::choose(&settings.run, &self.request.sources, offer, &mut self.request.warnings)?,
        ))
    }

    async fn construct(
        &mut self,
        names: &[&'static str],
        settings: &mut Settings,
        mind: &Arc<Mind>,
        guard: &Guard,
        redactor: &Redactor,
    ) -> Result<Vec<Arc<dyn Tool>>, RunError> {
        let RunRequest { sources, warnings, header, more_tools, lineage, .. } = &mut self.request;
        let mut tools: Vec<_> = names.iter().copied().filter_map(odek_tools::construct).collect();
        tools.extend(more_tools.drain(..).filter(|(name, _)| names.contains(name)).map(|(_, make)| make()));
        if names.contains(&odek_tools::PLAN) {
            let (plan, lineage, mind) =
                (self.session.plan.clone().into(), Arc::clone(lineage), Arc::clone(mind));
            tools.push(Arc::new(PlanTool { plan, settings: settings.planning, lineage, mind }));
        }
        tools.extend(
            names.iter().filter_map(|name| odek_web::construct(name, &settings.web, sources.environment())),
        );
        tools.extend(names.iter().filter_map(|name| recalling::construct(name, mind)));
        self.shared.servers.stop_unlisted(&settings.mcp, sources, &header.workspace);
        if names.contains(&odek_mcp::ALL) {
            let offer = odek_mcp::offer(
                self.shared.servers,
                take(&mut settings.mcp),
                sources,
                &header.workspace,
                take(&mut settings.run.tools).into(),
            );
            tools.extend(servers::vetted(Box::pin(offer).await, guard, redactor, warnings).await?);
        }
        Ok(tools)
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
