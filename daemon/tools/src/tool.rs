//! What a tool is, and how a typed definition becomes one.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use odek_core::{Action, Image, ToolSpec, Wants};
use odek_exec::{Executor, Files, JobSettings, Jobs};
use odek_policy::Redactor;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Tables, arguments};

/// `arguments` is the JSON text that the model wrote.
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// What the call would do and asks for, or what to tell the model about its arguments.
    fn action(&self, arguments: &str) -> Result<(Action, Wants), String>;

    /// Dropping the future cancels the call.
    async fn call(&self, arguments: &str, context: &Context) -> Output;
}

#[derive(Clone)]
pub struct Context {
    pub executor: Arc<dyn Executor>,
    /// For what a tool sends elsewhere than to the model.
    pub redactor: Redactor,
    pub jobs: Jobs,
    pub job_settings: JobSettings,
    pub jobs_outlive_run: bool,
    pub has_network: bool,
    /// Whether the run's own options, and not the files, have chosen its model, tools or sandbox.
    pub is_narrowed: bool,
    /// Where set, the file tools work there and not in the workspace.
    pub notes: Option<Arc<dyn Files>>,
    pub tables: Option<Arc<Tables>>,
}

/// The text is never empty, and the same failure always reads the same.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub text: String,
    pub failed: bool,
    pub images: Vec<Image>,
}

impl From<Result<String, String>> for Output {
    fn from(result: Result<String, String>) -> Self {
        Self { failed: result.is_err(), text: result.unwrap_or_else(|text| text), images: Vec::new() }
    }
}

/// A tool's arguments, and what it does with them. Their doc comments go to the model.
pub(crate) trait Definition: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const READ_ONLY: bool;

    fn action(self) -> Action;

    fn wants(&self) -> Wants {
        Wants::default()
    }

    /// Either way, the text is for the model.
    fn run(self, context: &Context) -> impl Future<Output = Result<String, String>> + Send;
}

pub(crate) struct Typed<D>(PhantomData<fn() -> D>);

impl<D: Definition> Typed<D> {
    pub fn shared() -> Arc<dyn Tool> {
        Arc::new(Self(PhantomData))
    }
}

#[async_trait]
impl<D: Definition> Tool for Typed<D> {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<D>(D::NAME, D::DESCRIPTION, D::READ_ONLY)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let call: D = arguments::parse(arguments)?;
        let wants = call.wants();
        Ok((call.action(), wants))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        async { arguments::parse::<D>(arguments)?.run(context).await }.await.into()
    }
}
