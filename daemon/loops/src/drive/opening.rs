//! From a request to a loop that the daemon holds: checked first, and stored only then.

use chrono::Utc;
use odek_core::Wants;
use odek_policy::Redactor;
use odek_schedule::Destination;
use odek_service::Caller;
use odek_store::Store;

use super::plan::{NewLoop, Plan};
use super::{Spent, control};
use crate::contract::{self, Contract};
use crate::state::{Action, Book, Place, Terms, replace_file, require_iterations};
use crate::{Actor, LoopError, Loops, State, hash_of};

const ITERATIONS: u32 = 3;
const NO_BASELINE: &str = "none";

pub(super) struct Request {
    pub place: Place,
    pub plan: Plan,
    pub caller: Caller,
    new: NewLoop,
    contract: Contract,
    /// Absent if the loop is new.
    state: Option<State>,
}

impl Loops {
    /// Changes nothing, beyond mending what a crash has left.
    pub(super) async fn consider(
        &self,
        place: Place,
        mut caller: Caller,
        new: NewLoop,
    ) -> Result<Request, LoopError> {
        let copy = place.clone();
        let (state, plan) = self.off_thread(move |_| existing(copy)).await?;
        let mut plan = plan.unwrap_or_else(Plan::blank);
        plan.amend(&new, &caller.options)?;
        plan.needs_client = self.service.is_set_up_by(&caller.environment);
        (caller.directory, caller.options) = (place.name.root.clone(), plan.options.clone());
        let sources = self.service.sound_sources(caller.clone())?;
        // Named in full, so that it outlasts the client's variables.
        plan.options["profile"] = sources.profile().map_or("", |profile| &profile.name).into();
        caller.options = plan.options.clone();

        if new.iterations.is_some() {
            require_iterations("--iterations", new.iterations, plan.most_iterations())?;
        }
        let contract = contract_of(&place, &new, state.as_ref())?;
        let secrets = Redactor::of(sources.secrets());
        if new.goal.iter().chain(&new.check).any(|text| secrets.holds_configured(text)) {
            return Err(LoopError::invalid(
                "--goal and --check are stored, so they cannot hold one of your secrets",
            ));
        }
        if let Some(check) = &plan.check {
            let (id, wants) = (Store::new_id(), plan.wants());
            Box::pin(self.service.runtime().permit_for(self.command(&caller, &id, check, &wants)?)).await?;
        }
        if plan.deliver {
            self.owners_chat(&plan)?;
        }
        Ok(Request { place, plan, caller, new, contract, state })
    }

    /// Stores the loop if it is new, and takes its lease.
    pub(super) async fn hold(&self, request: Request) -> Result<(), LoopError> {
        let Request { place, plan, caller, new, contract, state } = request;
        let planned =
            new.iterations.or(state.as_ref().map(|state| state.planned_iterations)).unwrap_or(ITERATIONS);
        let resuming = Action::resuming(contract.clone(), plan.lease_seconds, Some(planned))?;
        let baseline = match state {
            None => Some(self.head(&caller).await),
            Some(_) => None,
        };
        self.off_thread(move |store| {
            if let Some(baseline) = baseline {
                place.create_folders()?;
                new.goal.iter().try_for_each(|goal| replace_file(&place.goal(), goal))?;
                let terms = Terms::new(&place, contract, baseline, planned);
                Book::begin(place.clone(), Actor::once(&plan.id), Action::Initialized(terms))?;
            }
            // The mark comes first: without a lease it is dropped, but a lease without it would never be taken up.
            let prepare = |book: &Book| {
                plan.budget.less(Spent::by(book, Some(&plan), store)?)?;
                plan.write(&book.place).and_then(|()| control::mark(&book.place))
            };
            Book::open(place)?.commit_if(Actor::once(&plan.id), resuming, prepare).map(drop)
        })
        .await
    }

    async fn head(&self, caller: &Caller) -> String {
        let asked = self.execute(caller, "git rev-parse --verify --quiet HEAD", &Wants::default()).await;
        let output = asked.map(|executed| executed.output).unwrap_or_default();
        let is_commit = |line: &&str| line.len() >= 40 && line.bytes().all(|byte| byte.is_ascii_hexdigit());
        output.lines().find(is_commit).unwrap_or(NO_BASELINE).into()
    }

    pub(super) fn owners_chat(&self, plan: &Plan) -> Result<Destination, LoopError> {
        let chat = Destination::Telegram { chat_id: None, topic: None, profile: None };
        let profile = plan.options["profile"].as_str().filter(|name| !name.is_empty());
        Ok(self.service.scheduler().reachable(&chat, profile)?)
    }
}

fn existing(place: Place) -> Result<(Option<State>, Option<Plan>), LoopError> {
    if !place.history().exists() {
        return Ok((None, None));
    }
    let book = Book::recover(place)?;
    let (state, plan) = (book.state()?, Plan::read(&book.place)?);
    state.require_free(plan.as_ref().map(|plan| plan.id.as_str()), Utc::now())?;
    Ok((Some(state.clone()), plan))
}

fn contract_of(place: &Place, new: &NewLoop, state: Option<&State>) -> Result<Contract, LoopError> {
    match (state, &new.contract, &new.goal) {
        (_, Some(_), Some(_)) => Err(LoopError::invalid("give --contract or --goal, not both")),
        (Some(state), _, Some(goal)) if hash_of(goal) != state.contract_hash => {
            Err(LoopError::Exists(state.slug.clone()))
        }
        (Some(state), path, _) => Contract::approved(state, path.as_deref()),
        (None, Some(path), _) => Contract::read(&place.name.root, path),
        (None, _, Some(goal)) if !goal.trim().is_empty() && goal.len() <= contract::MAX_BYTES => {
            Ok(Contract { path: place.goal(), text: goal.clone(), hash: hash_of(goal) })
        }
        (None, ..) => Err(LoopError::invalid(format!(
            "a new loop needs --contract FILE, or a --goal of up to {} KiB",
            contract::MAX_BYTES >> 10
        ))),
    }
}
