//! Traces, verdicts, branches, and what an undo does.

use odek_proto::v1::{Branch, JournalCheck, Span, Undone, UndoneFile};

use super::count;
use super::table::{local, table};
use super::terminal::clip;

const DETAIL_COLUMNS: usize = 80;
const MOST_FILES: usize = 200;

fn time(millis: u64) -> String {
    if millis < 1000 { format!("{millis} ms") } else { format!("{:.1} s", millis as f64 / 1000.0) }
}

pub(crate) fn span(span: &Span) -> String {
    let head = match (span.kind.as_str(), span.step) {
        (_, Some(step)) => format!("step {step} {}", span.name),
        ("run", _) => format!("run {} at {}", span.name, local(&span.at)),
        ("end", _) => "end".into(),
        _ => span.name.clone(),
    };
    let tokens = span
        .usage
        .map(|usage| format!("{} in ({} cached), {} out", usage.input, usage.cache_read, usage.output));
    let figures =
        [span.status.clone(), span.millis.map(time), tokens, span.cost_usd.map(|cost| format!("${cost:.4}"))];
    let figures: Vec<_> = figures.into_iter().flatten().filter(|_| span.kind != "run").collect();
    let figures = if figures.is_empty() { String::new() } else { format!("  [{}]", figures.join(" · ")) };
    let detail = if span.detail.is_empty() {
        String::new()
    } else {
        format!(": {}", clip(&span.detail, DETAIL_COLUMNS))
    };
    format!("{}{head}{detail}{figures}", "│ ".repeat(span.depth as usize))
}

pub(crate) fn checks(checks: &[JournalCheck]) -> String {
    let check = |check: &JournalCheck| match &check.divergence {
        Some(what) => format!("✗ {}: {what}\n{}", check.subject, check.diff).trim_end().to_owned(),
        None => format!(
            "✓ {}: {} and {} come out the same",
            check.subject,
            count(check.requests, "request"),
            count(check.records, "record")
        ),
    };
    if checks.is_empty() {
        "There are no sessions.".into()
    } else {
        checks.iter().map(check).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) fn branches(branches: &[Branch]) -> String {
    let row = |branch: &Branch| {
        let words = branch
            .question
            .as_ref()
            .map_or(&branch.output, |question| &question.call)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        [
            branch.id.clone(),
            clip(&branch.parent, 18),
            branch.step.to_string(),
            branch.status.clone(),
            branch.model.clone(),
            clip(&words, 40),
        ]
    };
    if branches.is_empty() {
        "There are no branches; `odek session fork` makes one.".into()
    } else {
        table(["Branch", "From", ">Step", "Status", "Model", "Last words"], branches.iter().map(row))
    }
}

fn file(file: &UndoneFile) -> String {
    let path = file.path.replace('\n', "\\n");
    match file.effect.as_str() {
        "edited" => format!("  leave     {path}: it was edited afterwards\n"),
        "uncovered" => format!("  leave     {path}: {}\n", file.why()),
        effect => format!("  {effect:9} {path}\n"),
    }
}

fn is_left(file: &&UndoneFile) -> bool {
    ["edited", "uncovered"].contains(&file.effect.as_str())
}

fn files<'a>(files: impl Iterator<Item = &'a UndoneFile>) -> String {
    let lines: Vec<_> = files.map(file).collect();
    let more = (lines.len() > MOST_FILES)
        .then(|| format!("  and {} more; --json lists all\n", lines.len() - MOST_FILES));
    lines.into_iter().take(MOST_FILES).chain(more).collect()
}

pub(crate) fn undo_preview(found: &Undone) -> String {
    let (diffs, all): (String, _) = (found.files.iter().map(UndoneFile::diff).collect(), found.files.iter());
    format!(
        "{diffs}In {}:\n{}{}",
        found.workspace,
        files(all.clone().filter(is_left).chain(all.filter(|file| !is_left(file)))),
        found.caveats.join("\n")
    )
}

pub(crate) fn undone(found: &Undone, is_redo: bool) -> String {
    let done = count(found.files.iter().filter(|file| !is_left(file)).count(), "change");
    let done = if is_redo {
        format!("Put back {done}.")
    } else {
        format!("Took back {done}; `odek undo --redo` reverses that.")
    };
    format!("{}{}\n{done}", files(found.files.iter()), found.caveats.join("\n"))
}
