use std::path::PathBuf;

use odek_models::EmbeddingSettings;
use odek_settings::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RecallSettings {
    pub memory: MemorySettings,
    pub skills: SkillSettings,
    pub knowledge: KnowledgeSettings,
    pub sessions: SessionSettings,
    /// For each of the others that has none of its own.
    pub embedding: EmbeddingSettings,
}

/// Declares a struct of settings, each with its default.
macro_rules! settings {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Deserialize)]
        #[serde(default)]
        pub struct $name { $($(#[$doc])* pub $key: $kind,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

settings!(MemorySettings {
    enabled: bool = true,
    facts_limit_user: usize = 4000,
    facts_limit_env: usize = 8000,
    /// Whether a session that ends gets a summary.
    extract_on_end: bool = true,
    min_turns_for_extraction: u32 = 3,
    /// A session counts as ended after this long without a turn.
    idle_minutes: u32 = 30,
    max_episodes: usize = 500,
    episode_ttl_days: u16 = 0,
    extended: Extended = Extended::default(),
    embedding: Option<EmbeddingSettings> = None,
});

settings!(Extended {
    enabled: bool = false,
    max_size_mb: u32 = 100,
    atom_max_chars: usize = 300,
    memory_budget_chars: usize = 2000,
    user_state_turn_interval: u32 = 5,
    user_state_max_pending: usize = 20,
    associations_enabled: bool = true,
    association_semantic_top_k: usize = 3,
    proactive_return_after_break: bool = true,
    break_minutes: u32 = 60,
    style_mirroring_enabled: bool = true,
    anaphora_resolution_enabled: bool = true,
    follow_up_anticipation_enabled: bool = true,
    predictive_intents: usize = 3,
    semantic_search_top_k: usize = 10,
    decay_half_life_days: u16 = 30,
    quarantine_ttl_days: u16 = 7,
});

settings!(SkillSettings {
    max_auto_load: usize = 3,
    max_lazy_slots: usize = 5,
    max_catalog_chars: usize = 4000,
    dirs: Vec<PathBuf> = Vec::new(),
    import: Import = Import::default(),
    embedding: Option<EmbeddingSettings> = None,
});

settings!(Import { max_size_bytes: usize = 1 << 20, timeout_seconds: u32 = 5, require_https: bool = false });

settings!(KnowledgeSettings {
    /// Whether others than the owner may search it.
    shared: bool = false,
});

settings!(SessionSettings {
    embedding: Option<EmbeddingSettings> = None,
});

macro_rules! extended {
    ($name:literal, $key:literal, $kind:ident) => {
        EnvKey(concat!("ODEK_MEMORY_EXTENDED_", $name), concat!("memory.extended.", $key), EnvKind::$kind)
    };
}

impl Section for RecallSettings {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_MEMORY", "memory.enabled", EnvKind::Bool),
        extended!("ENABLED", "enabled", Bool),
        extended!("MAX_SIZE_MB", "max_size_mb", Number),
        extended!("ATOM_MAX_CHARS", "atom_max_chars", Number),
        extended!("MEMORY_BUDGET_CHARS", "memory_budget_chars", Number),
        extended!("USER_STATE_TURN_INTERVAL", "user_state_turn_interval", Number),
        extended!("USER_STATE_MAX_PENDING", "user_state_max_pending", Number),
        extended!("ASSOCIATIONS_ENABLED", "associations_enabled", Bool),
        extended!("ASSOCIATION_SEMANTIC_TOP_K", "association_semantic_top_k", Number),
        extended!("PROACTIVE_RETURN_AFTER_BREAK", "proactive_return_after_break", Bool),
        extended!("STYLE_MIRRORING_ENABLED", "style_mirroring_enabled", Bool),
        extended!("ANAPHORA_RESOLUTION_ENABLED", "anaphora_resolution_enabled", Bool),
        extended!("FOLLOW_UP_ANTICIPATION_ENABLED", "follow_up_anticipation_enabled", Bool),
    ];
    const PROJECT: &'static [ProjectKey] = &[
        ProjectKey("skills.import.max_size_bytes", ProjectRule::Lower((1 << 20) as f64)),
        ProjectKey("skills.import.timeout_seconds", ProjectRule::Lower(5.0)),
        ProjectKey("skills.import.require_https", ProjectRule::OnlyTrue),
    ];
}
