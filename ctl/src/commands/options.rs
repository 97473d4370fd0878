//! The flags that every kind of run takes.

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use odek_proto::v1;

use super::guard::GuardFlags;
use super::memory::MemoryFlags;

#[derive(Args)]
pub(super) struct Settings {
    /// The model provider: a built-in one, such as openai, anthropic, ollama or local, or your own
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    provider: Option<String>,
    /// The model; for `local`, a Hugging Face repository or a GGUF file
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// The provider's address
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    base_url: Option<String>,
    /// Replace the system prompt
    #[arg(long, value_name = "PROMPT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most model replies in this run [default: 90]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_iter: Option<u32>,
    /// Offer only this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Do not offer this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    no_tool: Vec<String>,
    /// Offer the `plan` tool (the default)
    #[arg(long, overrides_with = "no_planning")]
    planning: bool,
    /// Do not offer it
    #[arg(long)]
    no_planning: bool,
    /// Do not read AGENTS.md
    #[arg(long)]
    no_agents: bool,
    #[command(flatten)]
    pub view: View,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    budgets: Budgets,
    #[command(flatten)]
    guard: GuardFlags,
    #[command(flatten)]
    memory: MemoryFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Sandbox (an image, a limit, a user or a bridge makes it a container)")]
pub(super) struct Sandbox {
    /// Fail if there is no sandbox
    #[arg(long, overrides_with = "no_sandbox")]
    sandbox: bool,
    /// Run commands on the host, with all of your rights
    #[arg(long, conflicts_with_all = ["sandbox_image", "sandbox_network", "sandbox_readonly", "sandbox_memory", "sandbox_cpus", "sandbox_user"])]
    no_sandbox: bool,
    /// Let nothing write to the workspace
    #[arg(long)]
    sandbox_readonly: bool,
    /// The container's image [default: alpine:latest]
    #[arg(long, value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    sandbox_image: Option<String>,
    /// Its network [default: none]
    #[arg(long, value_name = "MODE", value_parser = ["none", "bridge"])]
    sandbox_network: Option<String>,
    /// Its memory, such as 512m or 2g
    #[arg(long, value_name = "SIZE")]
    sandbox_memory: Option<String>,
    /// Its processors, such as 0.5 or 2
    #[arg(long, value_name = "N")]
    sandbox_cpus: Option<String>,
    /// Its user [default: you]
    #[arg(long, value_name = "UID:GID", value_parser = NonEmptyStringValueParser::new())]
    sandbox_user: Option<String>,
}

impl Sandbox {
    pub fn over(self, options: v1::Options) -> v1::Options {
        let Self { sandbox_image, sandbox_network, sandbox_memory, sandbox_cpus, sandbox_user, .. } = self;
        // Whoever shapes a sandbox on the command line wants one, whatever the settings say.
        let is_shaped = self.sandbox_readonly
            || [&sandbox_image, &sandbox_network, &sandbox_memory, &sandbox_cpus, &sandbox_user]
                .iter()
                .any(|flag| flag.is_some());
        let (sandbox, sandbox_readonly) =
            (switch(self.sandbox || is_shaped, self.no_sandbox), self.sandbox_readonly.then_some(true));
        v1::Options {
            sandbox,
            sandbox_readonly,
            sandbox_image,
            sandbox_network,
            sandbox_memory,
            sandbox_cpus,
            sandbox_user,
            ..options
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
struct Tuning {
    /// How hard to think: disabled, low, medium or high [default: the provider's]
    #[arg(long, value_name = "LEVEL", value_parser = NonEmptyStringValueParser::new())]
    thinking: Option<String>,
    /// With --thinking, the tokens to think with, for models that take a number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    thinking_budget: Option<u64>,
    /// From 0 to 2 [default: the provider's]
    #[arg(long, value_name = "N", value_parser = amount)]
    temperature: Option<f64>,
    /// Mark requests for the provider's cache, where it needs marks (the default)
    #[arg(long, overrides_with = "no_prompt_caching")]
    prompt_caching: bool,
    /// Send no cache marks
    #[arg(long)]
    no_prompt_caching: bool,
    /// Summarise the messages that leave the context window (the default)
    #[arg(long, overrides_with = "no_compaction")]
    compaction: bool,
    /// Let them leave without a summary
    #[arg(long)]
    no_compaction: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Budgets (exit code 4; 0 is no limit)")]
struct Budgets {
    /// The most seconds
    #[arg(long, value_name = "SECONDS")]
    max_runtime: Option<u64>,
    /// The most tool calls
    #[arg(long, value_name = "N")]
    max_tool_calls: Option<u64>,
    /// The most input tokens, over all requests
    #[arg(long, value_name = "N")]
    max_input_tokens: Option<u64>,
    /// The most output tokens, over all requests
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<u64>,
    /// The most dollars, at the prices in config.json
    #[arg(long, value_name = "USD", value_parser = amount)]
    max_cost_usd: Option<f64>,
    /// Tell the model when 50, 75 and 90% of a budget is used (the default)
    #[arg(long, overrides_with = "no_announce_budget")]
    announce_budget: bool,
    /// Do not tell it
    #[arg(long)]
    no_announce_budget: bool,
}

/// `nan` and `inf` parse as numbers, and would travel as no value at all.
pub(super) fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("it must be a number, 0 or more")
}

#[derive(Args)]
pub(super) struct View {
    /// Print one JSON object when the run ends
    #[arg(long)]
    pub json: bool,
    /// Print text as it arrives, also when the output is not a terminal
    #[arg(long, overrides_with = "no_stream")]
    pub stream: bool,
    /// Ask for and print whole replies
    #[arg(long)]
    pub no_stream: bool,
    /// How to show tool calls [default: engaging]
    #[arg(long, value_name = "MODE", value_parser = PossibleValuesParser::new(["engaging", "enhance", "verbose", "off"]))]
    interaction_mode: Option<String>,
    /// Use no colour (also NO_COLOR)
    #[arg(long)]
    no_color: bool,
}

/// A pair of flags such as `--stream` and `--no-stream`, of which neither may be given.
pub(super) fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}

impl View {
    pub fn options(&self) -> v1::Options {
        v1::Options {
            stream: switch(self.stream, self.no_stream),
            no_color: self.no_color.then_some(true),
            interaction_mode: self.interaction_mode.clone(),
            ..Default::default()
        }
    }
}

impl Settings {
    pub fn options(&self) -> v1::Options {
        let Self { tuning, budgets, .. } = self;
        v1::Options {
            provider: self.provider.clone(),
            model: self.model.clone(),
            base_url: self.base_url.clone(),
            system: self.system.clone(),
            max_iterations: self.max_iter,
            no_agents: self.no_agents.then_some(true),
            tools_enabled: self.tool.clone(),
            tools_disabled: self.no_tool.clone(),
            thinking: tuning.thinking.clone(),
            thinking_budget: tuning.thinking_budget,
            temperature: tuning.temperature,
            prompt_caching: switch(tuning.prompt_caching, tuning.no_prompt_caching),
            compaction: switch(tuning.compaction, tuning.no_compaction),
            announce_budget: switch(budgets.announce_budget, budgets.no_announce_budget),
            limits: Some(v1::Limits {
                max_runtime_seconds: budgets.max_runtime,
                max_tool_calls: budgets.max_tool_calls,
                max_input_tokens: budgets.max_input_tokens,
                max_output_tokens: budgets.max_output_tokens,
                max_cost_usd: budgets.max_cost_usd,
            }),
            guard: Some(self.guard.options()),
            memory: Some(self.memory.options()),
            planning: switch(self.planning, self.no_planning).map(|enabled| v1::Planning { enabled }),
            ..self.view.options()
        }
    }
}
