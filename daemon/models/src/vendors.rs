//! Every built-in provider, and how each departs from its wire format.

use crate::credentials::{Flow, LoginPreset};
use crate::quota::Quota;
use crate::wire::Format;

pub(crate) const LOCAL: &str = "local";

pub(crate) struct Vendor {
    pub id: &'static str,
    pub format: Format,
    pub base_url: &'static str,
    /// The variable with which the vendor's own libraries are pointed elsewhere, key and all.
    pub url_variable: &'static str,
    /// Empty if the provider takes no key.
    pub key_variables: &'static [&'static str],
    pub default_model: &'static str,
    /// What transcribes speech by default. Empty if none is known.
    pub speech_model: &'static str,
    pub reasoning: ReasoningEcho,
    pub thinking: ThinkingSwitch,
    pub quirks: &'static [Quirk],
    pub login: Option<LoginPreset>,
    pub quota: Option<Quota>,
}

/// What a Chat Completions server wants back of the reasoning that it sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReasoningEcho {
    /// `reasoning_content`, if it came under that name.
    AsReceived,
    /// `reasoning_content` on every assistant message, with this text where there was none.
    Always(&'static str),
    Never,
}

/// How a Chat Completions server is told to think.
#[derive(Clone, Copy)]
pub(crate) enum ThinkingSwitch {
    /// `reasoning_effort`.
    Effort,
    /// `reasoning.effort`.
    NestedEffort,
    /// `thinking.type`, which has no levels.
    Type,
    TypeAndEffort,
    /// `enable_thinking`.
    Flag,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    /// Its reasoning models are reached through Responses.
    ReasonersNeedResponses,
    /// A user's message may not follow a tool's.
    NoUserAfterTool,
    /// It drops earlier turns' reasoning unless told `clear_thinking: false`.
    ClearsThinking,
    /// It has no whole replies.
    StreamsOnly,
    /// It sends signatures on itself, and adds them to other models' calls.
    Router,
    /// It cuts a long prompt in silence, to a window that only `/api/ps` tells, once the model is loaded.
    WindowOfLoadedModel,
}

impl Vendor {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn needs_credential(&self) -> bool {
        !self.key_variables.is_empty() || self.login.is_some()
    }
}

/// What is assumed of a server that is not listed.
pub(crate) const GENERIC: Vendor = Vendor {
    id: "custom",
    format: Format::Openai,
    base_url: "",
    url_variable: "",
    key_variables: &[],
    default_model: "",
    speech_model: "",
    reasoning: ReasoningEcho::AsReceived,
    thinking: ThinkingSwitch::Effort,
    quirks: &[],
    login: None,
    quota: None,
};

/// With no provider configured, the first of these whose key or login is present is used.
pub(crate) const VENDORS: &[Vendor] = &[
    Vendor {
        id: "deepseek",
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: "deepseek-v4-flash",
        reasoning: ReasoningEcho::Always(""),
        thinking: ThinkingSwitch::TypeAndEffort,
        quota: Some(Quota::Balance),
        ..GENERIC
    },
    Vendor {
        id: "openai",
        base_url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
        default_model: "gpt-5.6-terra",
        speech_model: "gpt-transcribe",
        quirks: &[Quirk::ReasonersNeedResponses],
        ..GENERIC
    },
    Vendor {
        id: "anthropic",
        format: Format::Anthropic,
        base_url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY"],
        default_model: "claude-sonnet-5-5",
        login: Some(LoginPreset {
            flow: Flow::PasteWithState,
            start_url: "https://claude.ai/oauth/authorize",
            token_url: "https://platform.claude.com/v1/oauth/token",
            redirect_uri: "https://console.anthropic.com/oauth/code/callback",
            scope: "user:profile user:inference",
        }),
        quota: Some(Quota::Utilisation),
        ..GENERIC
    },
    Vendor {
        id: "gemini",
        format: Format::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        default_model: "gemini-flash-latest",
        ..GENERIC
    },
    Vendor {
        id: "zai",
        base_url: "https://api.z.ai/api/paas/v4",
        key_variables: &["ZAI_API_KEY"],
        default_model: "glm-4.7",
        thinking: ThinkingSwitch::Type,
        quirks: &[Quirk::ClearsThinking],
        ..GENERIC
    },
    Vendor {
        id: "kimi",
        base_url: "https://api.moonshot.ai/v1",
        key_variables: &["KIMI_API_KEY", "MOONSHOT_API_KEY"],
        default_model: "kimi-k2.5",
        reasoning: ReasoningEcho::Always(" "),
        thinking: ThinkingSwitch::Type,
        ..GENERIC
    },
    Vendor {
        id: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: "openrouter/auto",
        thinking: ThinkingSwitch::NestedEffort,
        quirks: &[Quirk::Router],
        login: Some(LoginPreset {
            flow: Flow::BrowserKey,
            start_url: "https://openrouter.ai/auth",
            token_url: "https://openrouter.ai/api/v1/auth/keys",
            redirect_uri: "",
            scope: "",
        }),
        quota: Some(Quota::KeyLimit),
        ..GENERIC
    },
    Vendor {
        id: "groq",
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        default_model: "openai/gpt-oss-120b",
        speech_model: "whisper-large-v3-turbo",
        reasoning: ReasoningEcho::Never,
        ..GENERIC
    },
    Vendor {
        id: "xai",
        base_url: "https://api.x.ai/v1",
        key_variables: &["XAI_API_KEY"],
        default_model: "grok-4",
        login: Some(LoginPreset {
            flow: Flow::Device,
            start_url: "https://auth.x.ai/oauth2/device/code",
            token_url: "https://auth.x.ai/oauth2/token",
            redirect_uri: "",
            scope: "openid offline_access api:access",
        }),
        ..GENERIC
    },
    Vendor {
        id: "mistral",
        base_url: "https://api.mistral.ai/v1",
        key_variables: &["MISTRAL_API_KEY"],
        default_model: "mistral-medium-latest",
        speech_model: "voxtral-mini-latest",
        reasoning: ReasoningEcho::Never,
        quirks: &[Quirk::NoUserAfterTool],
        ..GENERIC
    },
    Vendor {
        id: "minimax",
        format: Format::Anthropic,
        base_url: "https://api.minimax.io/anthropic",
        key_variables: &["MINIMAX_API_KEY"],
        default_model: "MiniMax-M2.7",
        login: Some(LoginPreset {
            flow: Flow::UserCode,
            start_url: "https://api.minimax.io/oauth/code",
            token_url: "https://api.minimax.io/oauth/token",
            redirect_uri: "",
            scope: "group_id profile model.completion",
        }),
        ..GENERIC
    },
    Vendor {
        id: "kimi-plan",
        base_url: "https://api.kimi.com/coding/v1",
        key_variables: &["KIMI_PLAN_API_KEY"],
        default_model: "kimi-for-coding",
        reasoning: ReasoningEcho::Always(" "),
        thinking: ThinkingSwitch::Type,
        quota: Some(Quota::Allowances),
        ..GENERIC
    },
    Vendor {
        id: "qwen-plan",
        base_url: "https://coding-intl.dashscope.aliyuncs.com/v1",
        key_variables: &["QWEN_PLAN_API_KEY"],
        default_model: "qwen3-coder-plus",
        thinking: ThinkingSwitch::Flag,
        ..GENERIC
    },
    Vendor {
        id: "codex",
        format: Format::Responses,
        base_url: "https://chatgpt.com/backend-api/codex",
        default_model: "gpt-5.6-terra",
        quirks: &[Quirk::StreamsOnly],
        login: Some(LoginPreset {
            flow: Flow::DeviceThenCode,
            start_url: "https://auth.openai.com/api/accounts/deviceauth/usercode",
            token_url: "https://auth.openai.com/oauth/token",
            redirect_uri: "https://auth.openai.com/deviceauth/callback",
            scope: "",
        }),
        quota: Some(Quota::RateWindows),
        ..GENERIC
    },
    Vendor {
        id: "ollama",
        base_url: "http://127.0.0.1:11434/v1",
        quirks: &[Quirk::WindowOfLoadedModel],
        ..GENERIC
    },
    // llama-server answers with the one model that it was started with, whatever name it is given.
    Vendor { id: "llamacpp", base_url: "http://127.0.0.1:8080/v1", default_model: "default", ..GENERIC },
    Vendor {
        id: LOCAL,
        base_url: "http://odek-local/v1",
        default_model: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        speech_model: "base",
        ..GENERIC
    },
];

pub fn usual_address(id: &str) -> Option<&'static str> {
    by_id(id).map(|vendor| vendor.base_url)
}

pub(crate) fn by_id(id: &str) -> Option<&'static Vendor> {
    let id = if id == "llama.cpp" { "llamacpp" } else { id };
    VENDORS.iter().find(|vendor| vendor.id == id)
}

/// The hosted vendor that an address belongs to.
pub(crate) fn by_url(url: &str) -> Option<&'static Vendor> {
    let url = reqwest::Url::parse(url).ok().filter(|url| url.scheme() == "https" && url.port().is_none())?;
    let host = url.host_str()?;
    VENDORS.iter().find(|vendor| vendor.needs_credential() && vendor.base_url.split('/').nth(2) == Some(host))
}
