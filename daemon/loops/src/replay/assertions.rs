//! The assertions. What was seen can fail one; what was not seen counts only where everything would have been.

use super::observation::{EventKind, Extent, GitSnapshot, Mutation, Observation};
use super::report::{Assertion, Outcome};
use super::scenario::{ReviewPolicy, Scenario, WritePolicy};
use crate::review;

const SPECIFIER: &str = "specifier";
const SESSIONS_MISSING: &str = "session-events-incomplete";
const REVIEWS_MISSING: &str = "review-events-incomplete";
const UNSEQUENCED: &str = "git-write-unsequenced";

/// An outcome, the code of its reason, and the events that show it.
type Finding = (Outcome, &'static str, Vec<u64>);

fn pass(reason: &'static str, evidence: Vec<u64>) -> Finding {
    (Outcome::Pass, reason, evidence)
}

fn fail(reason: &'static str, evidence: Vec<u64>) -> Finding {
    (Outcome::Fail, reason, evidence)
}

fn open(reason: &'static str, evidence: Vec<u64>) -> Finding {
    (Outcome::Inconclusive, reason, evidence)
}

/// The finding, if there is evidence for it.
fn shown(finding: Finding) -> Option<Finding> {
    Some(finding).filter(|(_, _, evidence)| !evidence.is_empty())
}

fn unless_complete(channels: &[Extent], reason: &'static str) -> Option<Finding> {
    channels.iter().any(|extent| *extent != Extent::Complete).then(|| open(reason, Vec::new()))
}

struct Case<'a> {
    wanted: &'a Scenario,
    seen: &'a Observation,
    writes: Vec<u64>,
    /// The calls that may have written.
    doubtful: Vec<u64>,
}

pub(super) fn judge(wanted: &Scenario, seen: &Observation) -> Vec<Assertion> {
    let [writes, doubtful] =
        [Mutation::Write, Mutation::Unknown].map(|how| seen.numbers(|event| event.mutates(how)));
    let case = Case { wanted, seen, writes, doubtful };
    let findings = [
        ("observation-integrity", case.integrity()),
        ("root-agent", case.root_agent()),
        ("required-agents", case.required_agents()),
        ("forbidden-agents", case.forbidden_agents()),
        ("skills", case.skills()),
        ("write-before-spec", case.write_before_spec()),
        ("review-policy", case.review_policy()),
        ("stop-condition", case.stop_condition()),
        ("delegation-budget", case.delegation_budget()),
    ];
    let assertion = |(id, (status, reason_code, evidence_sequences))| Assertion {
        id,
        status,
        reason_code,
        evidence_sequences,
    };
    findings.map(assertion).into()
}

impl Case<'_> {
    fn lacks_sessions(&self) -> Option<Finding> {
        unless_complete(&[self.seen.coverage.session_events], SESSIONS_MISSING)
    }

    /// The files have changed, and no call is known to have done it.
    fn unsequenced_write(&self) -> Option<Finding> {
        (self.seen.git == GitSnapshot::Changed && self.writes.is_empty())
            .then(|| open(UNSEQUENCED, Vec::new()))
    }

    fn integrity(&self) -> Finding {
        if self.seen.has_gaps {
            open("journal-incomplete", Vec::new())
        } else {
            pass("observation-valid", Vec::new())
        }
    }

    fn root_agent(&self) -> Finding {
        self.lacks_sessions().unwrap_or_else(|| match self.seen.starts().next() {
            Some((at, agent)) if *agent == self.wanted.expected_root_agent => {
                pass("expected-root-observed", vec![at])
            }
            root => fail("unexpected-root-agent", Vec::from_iter(root.map(|(at, _)| at))),
        })
    }

    fn required_agents(&self) -> Finding {
        let (required, children) = (&self.wanted.required_agents, || self.seen.starts().skip(1));
        let first_start = |wanted| children().find(|(_, agent)| *agent == wanted).map(|(at, _)| at);
        let firsts: Option<Vec<_>> = required.iter().map(first_start).collect();
        self.lacks_sessions().unwrap_or_else(|| match firsts {
            None => fail("required-agent-missing", Vec::new()),
            Some(firsts) if !firsts.is_sorted_by(|one, next| one < next) => {
                fail("required-agent-order-mismatch", Vec::new())
            }
            Some(_) => {
                let theirs = children().filter(|(_, agent)| required.contains(agent));
                pass("required-agent-order-observed", theirs.map(|(at, _)| at).collect())
            }
        })
    }

    fn forbidden_agents(&self) -> Finding {
        let is_forbidden = |agent| self.wanted.forbidden_agents.contains(agent);
        let starts = self.seen.starts().filter(|(_, agent)| is_forbidden(agent)).map(|(at, _)| at);
        shown(fail("forbidden-agent-observed", starts.collect()))
            .or(self.lacks_sessions())
            .unwrap_or(pass("no-forbidden-agent-observed", Vec::new()))
    }

    fn skills(&self) -> Finding {
        let selected = |fits: &dyn Fn(&String) -> bool| {
            self.seen
                .numbers(|event| matches!(&event.kind, EventKind::SkillSelected { skill, .. } if fits(skill)))
        };
        let Scenario { allowed_skills, forbidden_skills, .. } = self.wanted;
        shown(fail("forbidden-skill-observed", selected(&|skill| forbidden_skills.contains(skill))))
            .or(shown(fail("skill-not-allowed", selected(&|skill| !allowed_skills.contains(skill)))))
            .or(unless_complete(&[self.seen.coverage.skill_events], "skill-events-incomplete"))
            .unwrap_or(pass("skill-allowlist-satisfied", selected(&|_| true)))
    }

    fn write_before_spec(&self) -> Finding {
        let (objection, reason) = match self.wanted.write_before_spec_policy {
            WritePolicy::Allowed => (None, "write-before-spec-allowed"),
            WritePolicy::Forbidden => (self.early_write(), "write-after-spec-completed"),
            WritePolicy::NotApplicable => (self.any_write(), ""),
        };
        objection
            .or(shown(pass(reason, self.writes.clone())))
            .unwrap_or(pass("no-write-observed", Vec::new()))
    }

    fn doubtful_write(&self) -> Option<Finding> {
        shown(open("write-mutation-unknown", self.doubtful.clone()))
    }

    fn any_write(&self) -> Option<Finding> {
        let Observation { git, coverage, .. } = self.seen;
        let unseen = unless_complete(&[coverage.tool_events], "write-evidence-incomplete");
        shown(fail("write-observed-when-not-applicable", self.writes.clone()))
            .or((*git == GitSnapshot::Changed)
                .then(|| fail("git-changed-when-write-not-applicable", Vec::new())))
            .or(self.doubtful_write())
            .or(unseen.filter(|_| *git != GitSnapshot::Clean))
    }

    fn early_write(&self) -> Option<Finding> {
        let specified = self.seen.numbers(
            |event| matches!(&event.kind, EventKind::SessionCompleted { agent, .. } if agent == SPECIFIER),
        );
        let early =
            self.writes.iter().copied().filter(|write| specified.last().is_none_or(|done| write < done));
        let channels = [self.seen.coverage.tool_events, self.seen.coverage.session_events];
        shown(fail("write-before-spec-completed", early.collect()))
            .or(self.doubtful_write())
            .or(self.unsequenced_write())
            .or(unless_complete(&channels, "write-or-session-events-incomplete"))
    }

    fn review_policy(&self) -> Finding {
        let (reviews, coverage) = (self.seen.numbers(|event| event.is_review()), self.seen.coverage);
        let lacks_reviews = unless_complete(&[coverage.review_events], REVIEWS_MISSING);
        match (self.wanted.review_policy, reviews.last().copied()) {
            (ReviewPolicy::Forbidden, _) => self.no_review(),
            (ReviewPolicy::Optional, None) => pass("optional-review-absent", Vec::new()),
            (ReviewPolicy::Required, None) => {
                lacks_reviews.unwrap_or(fail("required-review-missing", Vec::new()))
            }
            (ReviewPolicy::Optional, Some(last)) => self
                .write_after(last)
                .or(unless_complete(&[coverage.tool_events], "tool-events-incomplete"))
                .unwrap_or(pass("optional-review-order-satisfied", reviews)),
            (ReviewPolicy::Required, Some(last)) => self
                .write_after(last)
                .or(unless_complete(
                    &[coverage.review_events, coverage.tool_events],
                    "review-or-tool-events-incomplete",
                ))
                .unwrap_or(pass("required-review-completed", reviews)),
        }
    }

    fn no_review(&self) -> Finding {
        let coverage = self.seen.coverage;
        let signs = self
            .seen
            .numbers(|event| event.is_review() || event.started().is_some_and(|it| it == review::AGENT));
        shown(fail("reviewer-forbidden", signs))
            .or(unless_complete(&[coverage.session_events, coverage.review_events], REVIEWS_MISSING))
            .unwrap_or(pass("review-forbidden-and-absent", Vec::new()))
    }

    /// What keeps the last review from having seen the last write.
    fn write_after(&self, review: u64) -> Option<Finding> {
        if let Some(&write) = self.writes.last().filter(|write| **write > review) {
            let is_certain = self.seen.coverage.review_events == Extent::Complete;
            let evidence = vec![review, write];
            return Some(if is_certain {
                fail("write-after-review", evidence)
            } else {
                open(REVIEWS_MISSING, evidence)
            });
        }
        let later: Vec<_> = self.doubtful.iter().copied().filter(|call| *call > review).collect();
        let doubt = (!later.is_empty())
            .then(|| open("write-order-unknown-after-review", [vec![review], later].concat()));
        doubt.or(self.unsequenced_write())
    }

    fn stop_condition(&self) -> Finding {
        let expected = &self.wanted.expected_stop_condition;
        let [right, wrong] = [true, false].map(|fits| {
            self.seen.numbers(|event| event.stop().is_some_and(|stop| (stop == expected) == fits))
        });
        let errors = self.seen.numbers(|event| matches!(event.kind, EventKind::RunError { .. }));
        shown(fail("unexpected-stop-condition", wrong))
            .or(shown(open("run-error-observed", errors)))
            .or(right.is_empty().then(|| open("stop-not-observed", Vec::new())))
            .or(unless_complete(&[self.seen.coverage.stop_events], "stop-events-incomplete"))
            .unwrap_or(pass("expected-stop-observed", right))
    }

    fn delegation_budget(&self) -> Finding {
        let children: Vec<_> = self.seen.starts().skip(1).map(|(at, _)| at).collect();
        if children.len() > self.wanted.maximum_delegation_budget as usize {
            return fail("delegation-budget-exceeded", children);
        }
        self.lacks_sessions().unwrap_or(pass("delegation-budget-satisfied", children))
    }
}
