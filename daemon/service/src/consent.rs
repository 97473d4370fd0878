//! The user's consent to what a project's `odek.json` sets of the sandbox.

use std::path::Path;

use odek_exec::ExecSettings;
use odek_settings::Sources;
use odek_store::Granted;
use sha2::{Digest, Sha256};

use crate::{Service, ServiceError};

const APPROVAL_VARIABLE: &str = "ODEK_APPROVE_PROJECT_SANDBOX";

pub enum Consent {
    Unasked,
    Declined,
    /// To these very settings.
    Given(String),
}

impl Service {
    /// Lets the project's sandbox settings count if they are approved, and otherwise says that they do not.
    pub(crate) fn settle_project(
        &self,
        sources: &mut Sources,
        workspace: &Path,
        consent: Option<Consent>,
    ) -> Result<Option<String>, ServiceError> {
        let Some(tree) = sources.awaiting_approval::<ExecSettings>() else { return Ok(None) };
        // The values may be secrets, and a grant is stored and audited.
        let (settings, keys) =
            (tree.to_string(), odek_settings::tree::leaves(&tree).into_iter().map(|(key, _)| key));
        let named = format!(
            "{} (SHA-256 {})",
            keys.collect::<Vec<_>>().join(", "),
            hex::encode(Sha256::digest(&settings))
        );
        let (granted, workspace) = (Granted::ProjectSettings(named), workspace.to_owned());
        let is_approved = matches!(sources.environment().get(APPROVAL_VARIABLE), Some("1" | "true"))
            || self.store.grants().of(&workspace)?.iter().any(|grant| grant.granted == granted);
        match consent {
            _ if is_approved => {}
            Some(Consent::Given(shown)) if shown == settings => {
                drop(self.grant(&workspace, granted, None, None)?)
            }
            Some(Consent::Unasked | Consent::Given(_)) => {
                return Err(ServiceError::NeedsConsent { workspace, settings });
            }
            Some(Consent::Declined) | None => {
                return Ok(Some(format!(
                    "ignored the sandbox settings in odek.json: approve them at a terminal, or set {APPROVAL_VARIABLE}=1"
                )));
            }
        }
        sources.approve_project();
        Ok(None)
    }
}
