//! `memory`, `session_search`, `knowledge_search`, `skill_load` and `skill_save`.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use odek_core::{Action, Record, ToolSpec, Wants};
use odek_models::Embedder;
use odek_recall::{Change, Found, Hit, Query, Reach, RecallError, Target, blocking};
use odek_tools::{Context, Output, Tool, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Mind, lock};
use crate::Scope;

pub(crate) const MEMORY: &str = "memory";
pub(crate) const SESSION_SEARCH: &str = "session_search";
pub(crate) const KNOWLEDGE_SEARCH: &str = "knowledge_search";
pub(crate) const SKILL_LOAD: &str = "skill_load";
pub(crate) const SKILL_SAVE: &str = "skill_save";

const HITS: usize = 8;
const MOST_HITS: usize = 20;
const PAGE_BYTES: usize = 48 << 10;

pub(crate) fn construct(name: &str, mind: &Arc<Mind>) -> Option<Arc<dyn Tool>> {
    let mind = Arc::clone(mind);
    Some(match name {
        MEMORY => Arc::new(Minded::<Remember>(mind, PhantomData)),
        SESSION_SEARCH => Arc::new(Minded::<SearchSessions>(mind, PhantomData)),
        KNOWLEDGE_SEARCH => Arc::new(Minded::<SearchKnowledge>(mind, PhantomData)),
        SKILL_LOAD => Arc::new(Minded::<LoadSkill>(mind, PhantomData)),
        SKILL_SAVE => Arc::new(Minded::<SaveSkill>(mind, PhantomData)),
        _ => return None,
    })
}

trait Call: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const READ_ONLY: bool;

    fn subject(self) -> String;
    fn run(self, mind: &Mind) -> impl Future<Output = Result<String, RecallError>> + Send;
}

struct Minded<C>(Arc<Mind>, PhantomData<fn() -> C>);

#[async_trait]
impl<C: Call> Tool for Minded<C> {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<C>(C::NAME, C::DESCRIPTION, C::READ_ONLY)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        Ok((
            Action::Own { subject: arguments::parse::<C>(arguments)?.subject(), changes: !C::READ_ONLY },
            Wants::default(),
        ))
    }

    async fn call(&self, arguments: &str, _: &Context) -> Output {
        async { arguments::parse::<C>(arguments)?.run(&self.0).await.map_err(|error| error.to_string()) }
            .await
            .into()
    }
}

fn query(text: String, limit: Option<usize>, embedder: &Option<Arc<Embedder>>) -> Query {
    Query { text, limit: arguments::count(limit, HITS, MOST_HITS), embedder: embedder.clone() }
}

fn shown(Found { hits, warnings }: Found) -> String {
    let hit = |Hit { source, place, text, is_foreign, .. }: &Hit| match is_foreign {
        true => odek_policy::fence(&format!("{source}, {place}"), text),
        false => format!("[{source}, {place}]\n{text}"),
    };
    let nothing = hits.is_empty().then(|| "Nothing was found.".into());
    hits.iter().map(hit).chain(nothing).chain(warnings).collect::<Vec<_>>().join("\n\n")
}

fn switched_off() -> RecallError {
    RecallError::Refused("This tool is switched off.".into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    action: Verb,
    content: Option<String>,
    old_text: Option<String>,
    target: Option<About>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Verb {
    Add,
    Replace,
    Remove,
    Search,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum About {
    User,
    Env,
}

impl Call for Remember {
    const NAME: &str = MEMORY;
    const DESCRIPTION: &str =
        "Keep lasting facts for later sessions, a sentence each. Replace one that is corrected.";
    const READ_ONLY: bool = false;

    fn subject(self) -> String {
        format!("{} {}", <&str>::from(self.action), self.content.or(self.old_text).unwrap_or_default())
    }

    async fn run(self, mind: &Mind) -> Result<String, RecallError> {
        let (memory, content) =
            (mind.memory.clone().ok_or_else(switched_off)?, self.content.unwrap_or_default());
        let is_suspect = matches!(self.action, Verb::Add | Verb::Replace)
            && mind.objection(Scope::Memory, &content).await.is_some();
        let change = match self.action {
            Verb::Search => {
                return memory.search(&query(content, None, &mind.embedders.memory)).await.map(shown);
            }
            Verb::Add => {
                Change::Add(if self.target == Some(About::Env) { Target::Env } else { Target::User }, content)
            }
            Verb::Replace => Change::Replace {
                old: self
                    .old_text
                    .ok_or(RecallError::Refused("Give part of the fact as `old_text`.".into()))?,
                new: content,
            },
            Verb::Remove => Change::Remove(self.old_text.unwrap_or(content)),
        };
        let asker = lock(&mind.asker).clone();
        blocking(move || memory.change(change, &asker, is_suspect)).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchSessions {
    query: String,
    limit: Option<usize>,
}

impl Call for SearchSessions {
    const NAME: &str = SESSION_SEARCH;
    const DESCRIPTION: &str = "Search past conversations.";
    const READ_ONLY: bool = true;

    fn subject(self) -> String {
        self.query
    }

    async fn run(self, mind: &Mind) -> Result<String, RecallError> {
        let query = query(self.query, self.limit, &mind.embedders.sessions);
        let (asker, wider) = (lock(&mind.asker).clone(), Query { limit: query.limit + MOST_HITS, ..query });
        let mut found = mind.recall.search_sessions(Reach::Circle(mind.circle.clone()), &wider).await?;
        // The question itself would be the best hit.
        found.hits.retain(|hit| !asker.has_just_said(hit));
        found.hits.truncate(query.limit);
        if let Some(hit) = found.hits.iter().find(|hit| hit.is_foreign) {
            mind.lineage.record(Record::Tainted(format!("session {}", hit.source)));
        }
        Ok(shown(found))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchKnowledge {
    query: String,
    limit: Option<usize>,
}

impl Call for SearchKnowledge {
    const NAME: &str = KNOWLEDGE_SEARCH;
    const DESCRIPTION: &str = "Search the user's documents. Name the source of what you use.";
    const READ_ONLY: bool = true;

    fn subject(self) -> String {
        self.query
    }

    async fn run(self, mind: &Mind) -> Result<String, RecallError> {
        let knowledge = mind.knowledge.as_ref().ok_or_else(switched_off)?;
        knowledge.search(&query(self.query, self.limit, &mind.embedders.knowledge)).await.map(shown)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoadSkill {
    name: String,
    offset: Option<usize>,
}

impl Call for LoadSkill {
    const NAME: &str = SKILL_LOAD;
    const DESCRIPTION: &str = "Read a skill that fits the task. Other words as name search them.";
    const READ_ONLY: bool = true;

    fn subject(self) -> String {
        self.name
    }

    async fn run(self, mind: &Mind) -> Result<String, RecallError> {
        let text = match mind.load_skill(&self.name).await {
            Err(RecallError::NoSkill(_)) => {
                let found = mind
                    .skills
                    .as_ref()
                    .ok_or_else(switched_off)?
                    .search(&query(self.name, None, &mind.embedders.skills))
                    .await?;
                let lines: String = found.hits.into_iter().map(|hit| hit.text).collect();
                return Ok(format!(
                    "No skill has that name. {}\n{lines}",
                    if lines.is_empty() { "None is about that." } else { "These may fit:" }
                ));
            }
            loaded => loaded?,
        };
        lock(&mind.loaded).insert(self.name);
        let start = text.floor_char_boundary(self.offset.unwrap_or(0));
        let end = text.floor_char_boundary(start + PAGE_BYTES);
        let more = if end < text.len() {
            format!("\n[{end} of {} bytes. More with offset={end}.]", text.len())
        } else {
            String::new()
        };
        Ok(Some(text[start..end].to_owned() + &more)
            .filter(|page| !page.is_empty())
            .unwrap_or("It ends before that.".into()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SaveSkill {
    name: String,
    description: String,
    body: String,
}

impl Call for SaveSkill {
    const NAME: &str = SKILL_SAVE;
    const DESCRIPTION: &str = "Save a procedure for reuse.";
    const READ_ONLY: bool = false;

    fn subject(self) -> String {
        self.name
    }

    async fn run(self, mind: &Mind) -> Result<String, RecallError> {
        let (skills, asker) = (mind.skills.clone().ok_or_else(switched_off)?, lock(&mind.asker).clone());
        let [description, body] =
            [self.description, self.body].map(|text| mind.redactor.redact(&text).into_owned());
        let found = odek_policy::injection_in(&format!("{description}\n{body}"))
            .map(|found| format!("it holds what looks like {found}"));
        let outside = asker.is_tainted.then(|| format!("session {} had read outside content", asker.session));
        let doubt =
            mind.circle.chat.as_ref().map(|chat| format!("it was saved in {chat}")).or(outside).or(found);
        blocking(move || {
            let name = skills.read()?.save(&self.name, &description, &body, doubt.as_deref())?;
            Ok(doubt.map_or(format!("Saved `{name}`."), |why| {
                format!("Saved `{name}`. It waits for the owner's `odek skill promote {name}`, since {why}.")
            }))
        })
        .await
    }
}
