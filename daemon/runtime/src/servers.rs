//! The runtime's MCP servers, and what they put into a run's prompt, less what the guard objects to.

use std::sync::Arc;

use odek_mcp::{Filter, Offer};
use odek_policy::Redactor;
use odek_tools::Tool;

use crate::settings::ToolFilter;
use crate::{Guard, RunError, Runtime, Scope};

impl Runtime {
    pub fn stop_server(&self, name: &str) {
        self.shared().servers.stop(name);
    }
}

impl From<ToolFilter> for Filter {
    fn from(ToolFilter { enabled, disabled }: ToolFilter) -> Self {
        Self { enabled, disabled }
    }
}

pub(crate) async fn vetted(
    offer: Offer,
    guard: &Guard,
    redactor: &Redactor,
    warnings: &mut Vec<String>,
) -> Result<Vec<Arc<dyn Tool>>, RunError> {
    let specs: Vec<_> = offer.direct.iter().map(|tool| tool.spec()).collect();
    let texts: Vec<_> =
        specs.iter().map(|spec| format!("{} {}", spec.description, spec.parameters)).collect();
    let redacted: Vec<_> = texts.iter().map(|text| redactor.redact(text)).collect();
    let scanned = guard.scan(Scope::Mcp, &redacted.iter().map(|text| &**text).collect::<Vec<_>>()).await?;
    warnings.extend(offer.warnings.into_iter().chain(scanned.warning));
    let mut tools = Vec::new();
    for ((tool, text), finding) in offer.direct.into_iter().zip(&texts).zip(scanned.findings) {
        match finding.or_else(|| redactor.holds_configured(text).then(|| "a secret of yours".into())) {
            Some(found) => warnings.push(format!(
                "left out `{}`: its description holds what looks like {found}",
                tool.spec().name
            )),
            None => tools.push(tool),
        }
    }
    tools.extend(offer.gateway);
    Ok(tools)
}
