//! Skills, memory and knowledge, and what waits for review among them.

use std::sync::Arc;

use odek_service::{MemoryAction, Queue, SkillAction};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::InProfile;
use crate::call::Call;
use crate::routes::{Answer, Routes};

pub(super) const MOST_HITS: usize = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change<A> {
    action: A,
    profile: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnSkill {
    Enable,
    Disable,
    /// Lets in one that waits for review.
    Promote,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnMemory {
    /// Lets in an entry that waits for review.
    Promote,
    Forget,
    Pin,
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    q: String,
    profile: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paths {
    /// On the daemon's machine. With none, what has changed of all is read again.
    #[serde(default)]
    paths: Vec<String>,
    profile: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Added {
    path: String,
    profile: Option<String>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add(
        "GET /api/skills",
        "The skills, with those that wait for review",
        async |call: Call, InProfile { profile }| {
            Ok(json!(call.service.skills(call.caller(profile.as_deref())?).await?))
        },
    );
    routes.add("GET /api/skills/{name}", "A skill's text, and its other files", async |call: Call, InProfile { profile }| {
        let (_, text, files) = call.service.skill(call.caller(profile.as_deref())?, call.id().into()).await?;
        Ok(json!({"text": text, "files": files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>()}))
    });
    routes.add("POST /api/skills/{name}", "Lets a skill in, switches it or deletes it", change_skill);
    routes.add(
        "GET /api/memory",
        "All that is remembered, with what waits for review",
        async |call: Call, InProfile { profile }| {
            Ok(json!(call.service.remembered(call.caller(profile.as_deref())?, None, Queue::All).await?))
        },
    );
    routes.add("POST /api/memory/{id}", "Lets an entry in, pins it or forgets it", change_memory);
    routes.add(
        "GET /api/knowledge",
        "What was added, and the documents found there",
        async |call: Call, InProfile { profile }| {
            let (paths, documents) = call.service.documents(call.caller(profile.as_deref())?).await?;
            Ok(json!({"paths": paths, "documents": documents}))
        },
    );
    routes.add(
        "POST /api/knowledge",
        "Adds files and folders, or reads them again",
        async |call: Call, Paths { paths, profile }| {
            let (caller, paths) =
                (call.caller(profile.as_deref())?, paths.into_iter().map(Into::into).collect());
            Ok(json!(call.service.add_knowledge(caller, paths, Arc::new(|_, _, _| {})).await?))
        },
    );
    routes.add(
        "DELETE /api/knowledge",
        "Takes a path out; its files stay",
        async |call: Call, Added { path, profile }| {
            Ok(json!(call.service.remove_knowledge(call.caller(profile.as_deref())?, path.as_ref()).await?))
        },
    );
    routes.add(
        "GET /api/knowledge/search",
        "The passages that fit best",
        async |call: Call, Words { q, profile }| {
            Ok(json!(call.service.search_knowledge(call.caller(profile.as_deref())?, q, MOST_HITS).await?))
        },
    );
}

async fn change_skill(call: Call, Change { action, profile }: Change<OnSkill>) -> Answer<Value> {
    let action = match action {
        OnSkill::Enable => SkillAction::Enable,
        OnSkill::Disable => SkillAction::Disable,
        OnSkill::Promote => SkillAction::Promote,
        OnSkill::Delete => SkillAction::Delete,
    };
    let path = call.service.change_skill(call.caller(profile.as_deref())?, call.id().into(), action).await?;
    Ok(json!({"path": path.to_string_lossy()}))
}

async fn change_memory(call: Call, Change { action, profile }: Change<OnMemory>) -> Answer<Value> {
    let action = match action {
        OnMemory::Promote => MemoryAction::Promote,
        OnMemory::Forget => MemoryAction::Forget,
        OnMemory::Pin => MemoryAction::Pin,
    };
    Ok(json!(
        call.service.change_memory(call.caller(profile.as_deref())?, None, action, call.id().into()).await?
    ))
}
