//! Questions and grants. What a question shows is all that will run, with nothing in it hidden.

use odek_proto::exact;
use odek_proto::v1::{Grant, ProjectSettings, Question};

use super::table::{local, table};

/// A taller call may have scrolled out of sight.
const SCREEN_LINES: usize = 20;
const LINE_COLUMNS: usize = 80;

pub(crate) fn question(question: &Question) -> String {
    let mut out = format!("\nApproval needed ({}): {}\n", question.class, exact(&question.reason));
    out.extend(question.call.split('\n').map(|line| format!("  │ {}\n", exact(line))));
    let height: usize = question.call.split('\n').map(|line| 1 + line.len() / LINE_COLUMNS).sum();
    if height > SCREEN_LINES {
        out +=
            &format!("  That is {} characters; scroll up to see them all.\n", question.call.chars().count());
    }
    out.extend(question.rights.iter().map(|right| format!("  It may {}.\n", exact(right))));
    out + if question.sandboxed { "" } else { "  It runs without a sandbox.\n" }
}

pub(crate) fn question_in_full(asked: &Question) -> String {
    let purpose = Some(&asked.purpose).filter(|purpose| !purpose.is_empty());
    let facts = [
        ("Id", Some(asked.id.clone())),
        ("Tool", Some(asked.tool.clone())),
        ("The model says", purpose.cloned()),
        ("Folder", Some(asked.workspace.clone())),
        ("Session", Some(asked.session_id.clone())),
        ("Expires", Some(local(&asked.expires_at))),
    ];
    question(asked) + &lines(facts)
}

fn lines<const N: usize>(facts: [(&str, Option<String>); N]) -> String {
    facts.into_iter().filter_map(|(name, value)| Some(format!("  {name}: {}\n", exact(&value?)))).collect()
}

pub(crate) fn choices(question: &Question) -> String {
    let standing = [
        ("[T]rust in this session", question.trust.clone()),
        ("[G]rant always in this folder (G 7d: for a week)", question.always.clone()),
    ];
    lines(standing) + "  [A]pprove once, [D]eny, or [?] for more: "
}

pub(crate) fn questions(questions: &[Question]) -> String {
    if questions.is_empty() {
        return "Nothing is waiting for an answer.".into();
    }
    let each = questions.iter().map(|asked| {
        let standing =
            [("--trust would cover", asked.trust.clone()), ("--always would cover", asked.always.clone())];
        question_in_full(asked) + &lines(standing)
    });
    each.collect::<String>().trim().to_owned()
}

pub(crate) fn granted(grant: &Grant) -> String {
    let until = grant.expires_at.as_deref().map(|time| format!(" until {}", local(time))).unwrap_or_default();
    format!("granted{until}: {}; `odek approvals revoke {}` ends it", exact(&grant.scope), grant.id)
}

pub(crate) fn grants(grants: &[Grant]) -> String {
    if grants.is_empty() {
        return "Nothing is granted.".into();
    }
    let rows = grants.iter().map(|grant| {
        [
            grant.id.clone(),
            grant.expires_at.as_deref().map_or("never".into(), local),
            exact(&grant.workspace),
            exact(&grant.scope),
        ]
    });
    table(["ID", "Expires", "Folder", "Scope"], rows)
}

pub(crate) fn project_settings(asked: &ProjectSettings) -> String {
    format!(
        "{}/odek.json sets up the sandbox:\n  │ {}\nUse these settings, now and until they change?",
        exact(&asked.workspace),
        exact(&asked.settings)
    )
}

pub(crate) fn clarification(Question { call, choices, .. }: &Question) -> String {
    let choices = choices.iter().zip(1..).map(|(choice, number)| format!("  {number}. {}\n", exact(choice)));
    format!("\n{}\n{}Your answer: ", super::visible(call), choices.collect::<String>())
}
