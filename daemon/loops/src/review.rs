//! Reviews, and what makes one count.
//!
//! An attestation proves nothing by itself. The proof is the reviewer's journal, whose origin names the
//! loop, the contract and the tree. Only this module opens a session with such an origin.

use odek_core::{Attachment, Origin, UserMessage};
use odek_service::Caller;
use odek_store::Store;
use serde::Serialize;

use crate::contract::Contract;
use crate::drive::{Role, Task};
use crate::state::{Action, Book};
use crate::transcript::Transcript;
use crate::{Actor, LoopError, LoopName, Loops, Review, State, Verdict, key_of};

pub(crate) const AGENT: &str = "reviewer";
pub(crate) const ORIGIN: &str = "review:";
pub(crate) const PROMPT: &str = include_str!("reviewer.md");

/// What somebody says that a reviewer has said.
pub struct Attestation {
    pub reviewer_session_id: String,
    pub reviewer_agent: String,
    pub reviewer_verdict: Verdict,
}

#[derive(Serialize)]
pub struct Reviewed {
    pub reviewer_session_id: String,
    pub reviewer_verdict: Verdict,
    pub text: String,
}

fn origin(state: &State, review: &Review) -> Origin {
    let bound = format!("{}\0{}\0{}", state.root.display(), state.contract_hash, review.tree_hash);
    Origin(format!("{ORIGIN}{}:{}", state.slug, key_of(bound)))
}

/// Binds a new reviewer's session to the files as they are now, before it starts.
pub(crate) fn request(book: &mut Book) -> Result<State, LoopError> {
    Contract::approved(book.state()?, None)?;
    let (reviewer_session_id, tree_hash) = (Store::new_id(), book.place.tree_hash()?);
    book.commit(Actor::once(AGENT), Action::ReviewRequested { reviewer_session_id, tree_hash })
}

/// The run of the latest review. Nothing that the worker has said is in it.
pub(crate) fn task(state: &State, check: Option<&str>) -> Result<Task, LoopError> {
    let review = state.review.as_ref().ok_or(LoopError::Unreviewed)?;
    let text = format!(
        "Review the loop `{}` in {}. Its git baseline is {}.\n\n# The contract\n\n{}",
        state.slug,
        state.root.display(),
        state.git_baseline,
        Contract::approved(state, None)?.text
    );
    let check = check.map(|text| Attachment { name: "the owner's check".into(), text: text.into() });
    Ok(Task {
        role: Role::Reviewer,
        session_id: review.reviewer_session_id.clone(),
        origin: origin(state, review),
        message: UserMessage { attachments: Vec::from_iter(check), ..UserMessage::new(text) },
    })
}

impl Reviewed {
    pub(crate) fn of(session: &str, transcript: &Transcript) -> Result<Self, LoopError> {
        let refuse = |why| LoopError::NoVerdict { session: session.into(), why };
        let text = transcript.answer().ok_or_else(|| refuse(transcript.failure()))?;
        let reviewer_verdict =
            Verdict::in_answer(text).ok_or_else(|| refuse("its last line is none".into()))?;
        Ok(Self { reviewer_session_id: session.into(), reviewer_verdict, text: text.into() })
    }
}

/// Passes if the session is a separate, unswayed review of the contract and files as they are now, and said so.
fn require_evidence(book: &Book, store: &Store, session: &str, claimed: Verdict) -> Result<(), LoopError> {
    let forged = |why| LoopError::ForgedReview { session: session.into(), why };
    let (state, transcript) = (book.state()?, Transcript::read(store, session)?);
    let has_acted = book.events.iter().any(|event| event.actor.session_id == session);
    if has_acted || transcript.as_ref().is_some_and(|it| it.header.origin == Role::worker_origin(state)) {
        return Err(LoopError::OwnReview(session.into()));
    }
    let transcript = transcript.ok_or_else(|| forged("is no session"))?;
    let review = state.review_by(session)?;
    if transcript.header.origin != origin(state, review) {
        return Err(forged("was not started to review this contract and these files"));
    } else if transcript.messages != 1 || transcript.was_reprompted {
        return Err(forged("was given more than its task"));
    } else if Reviewed::of(session, &transcript)?.reviewer_verdict != claimed {
        return Err(forged("gave another verdict"));
    }
    Contract::approved(state, None)?;
    if book.place.tree_hash()? == review.tree_hash { Ok(()) } else { Err(LoopError::StaleReview) }
}

pub(crate) fn require_approval(book: &Book, store: &Store) -> Result<(), LoopError> {
    require_evidence(book, store, &book.state()?.approving_review()?.reviewer_session_id, Verdict::Approve)
}

pub(crate) fn attest(
    book: &mut Book,
    store: &Store,
    session: &str,
    verdict: Verdict,
) -> Result<State, LoopError> {
    require_evidence(book, store, session, verdict)?;
    let actor = Actor { action_id: format!("attest:{session}"), session_id: AGENT.into() };
    book.commit(
        actor,
        Action::ReviewAttested { reviewer_session_id: session.into(), reviewer_verdict: verdict },
    )
}

impl Loops {
    /// Has the files reviewed as they are now. It takes the place of any earlier review.
    pub async fn review(&self, caller: Caller, name: LoopName) -> Result<Reviewed, LoopError> {
        let place = self.idle_place(name)?;
        let state = self.off_thread(move |_| request(&mut Book::open(place)?)).await?;
        let (task, caller) = (task(&state, None)?, Caller { directory: state.root, ..caller });
        let session = task.session_id.clone();
        self.start_task(caller, task, None).await?.ended().await;
        Reviewed::of(&session, &self.transcript(&session).await?.unwrap_or_default())
    }

    pub async fn attest_review(&self, name: LoopName, claim: Attestation) -> Result<State, LoopError> {
        let place = self.idle_place(name)?;
        if claim.reviewer_agent != AGENT {
            return Err(LoopError::invalid(format!("only `{AGENT}` can be the --reviewer-agent")));
        }
        self.off_thread(move |store| {
            attest(&mut Book::open(place)?, store, &claim.reviewer_session_id, claim.reviewer_verdict)
        })
        .await
    }
}
