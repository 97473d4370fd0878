//! Skills, memories, documents and the hits of a search.

use odek_proto::v1::{Hit, Indexed, KnowledgeBase, MemoryEntry, MemoryStatistics, Skill, SkillReview};

use super::count;
use super::table::{local, table};
use super::terminal::clip;

const DESCRIPTION_COLUMNS: usize = 70;

fn indented(text: &str) -> String {
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n  {line}")).collect()
}

fn blocks(blocks: impl Iterator<Item = String>, if_none: &str) -> String {
    Some(blocks.collect::<Vec<_>>().join("\n\n")).filter(|all| !all.is_empty()).unwrap_or(if_none.into())
}

pub(crate) fn hits(hits: &[Hit]) -> String {
    blocks(
        hits.iter().map(|hit| format!("{} ({}){}", hit.source, hit.place, indented(&hit.text))),
        "Nothing was found.",
    )
}

pub(crate) fn entries(entries: &[MemoryEntry], if_none: &str) -> String {
    let entry = |entry: &MemoryEntry| {
        let notes = [
            entry.waits.then(|| format!("waits: {}", entry.source)),
            entry.pinned.then(|| "pinned".into()),
            entry.chat.clone(),
            entry.speaker.clone(),
            entry.created_at.as_deref().map(local),
            entry.session_id.as_ref().map(|id| format!("session {id}")),
        ];
        let replaces =
            entry.replaces.as_ref().map(|old| format!("\n  (in place of: {old})")).unwrap_or_default();
        let head: Vec<_> = [entry.id.clone()].into_iter().chain(notes.into_iter().flatten()).collect();
        head.join("  ") + &indented(entry.fault.as_ref().unwrap_or(&entry.text)) + &replaces
    };
    blocks(entries.iter().map(entry), if_none)
}

pub(crate) fn statistics(found: &MemoryStatistics) -> String {
    let recalled = ["fact", "episode", "atom"]
        .map(|kind| count(found.recalled.get(kind).copied().unwrap_or(0), kind))
        .join(", ");
    let MemoryStatistics { waiting, pinned, bytes, most_bytes, .. } = found;
    format!(
        "{recalled}; {pinned} pinned, {waiting} waiting. Atoms take {} of {} KiB.",
        bytes.div_ceil(1024),
        most_bytes >> 10
    )
}

pub(crate) fn skills(skills: &[Skill]) -> String {
    if skills.is_empty() {
        return "There are no skills. Put one in ~/.odek/skills/NAME/SKILL.md, or use `odek skill import`."
            .into();
    }
    let row = |skill: &Skill| {
        let about = if skill.state == "unreadable" {
            format!("{}: {}", skill.path, skill.reason())
        } else {
            clip(&skill.description, DESCRIPTION_COLUMNS)
        };
        [skill.name.clone(), skill.state.replace('_', " "), skill.origin.clone(), about]
    };
    table(["Name", "State", "From", "About"], skills.iter().map(row))
}

pub(crate) fn review(SkillReview { name, description, files, risk, findings, .. }: &SkillReview) -> String {
    let files = if files.is_empty() { String::new() } else { format!("Files: {}\n", files.join(", ")) };
    format!(
        "{name}: {description}\n{files}Risk: {}{}\n",
        risk.as_deref().unwrap_or("not rated"),
        indented(&findings.join("\n"))
    )
}

pub(crate) fn documents(KnowledgeBase { paths, documents }: &KnowledgeBase) -> String {
    if paths.is_empty() {
        return "There are no documents; `odek knowledge add PATH` adds some.".into();
    }
    let lines = documents.iter().map(|it| {
        it.fault
            .as_ref()
            .map_or(format!("{}\n", it.source), |fault| format!("{}: cannot be read: {fault}\n", it.source))
    });
    format!("{}{}, from {}", lines.collect::<String>(), count(documents.len(), "document"), paths.join(", "))
}

pub(crate) fn indexed(Indexed { read, unchanged, removed, skipped, failed }: &Indexed) -> String {
    let rest = [
        (*unchanged, "unchanged"),
        (*removed, "gone"),
        (failed.len() as u64, "unreadable"),
        (*skipped, "of other kinds"),
    ];
    let rest: String = rest
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("; {number} {what}"))
        .collect();
    format!("Read {}{rest}", count(*read, "document"))
}
