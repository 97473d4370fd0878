//! The site's token, and comparisons that do not tell by their duration how close a guess was.

use std::io;
use std::path::Path;

use hmac::{Hmac, Mac};
use odek_settings::stored;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::SiteError;

const FILE: &str = "web-token.json";
const VERSION: u32 = 1;
const SHORTEST: usize = 32;

#[derive(Serialize, Deserialize)]
pub(crate) struct Token {
    token: String,
}

impl Token {
    /// It outlives the daemon, so that a restart signs nobody out.
    pub fn settle(home: &Path, configured: &str, is_renewed: bool) -> Result<Self, SiteError> {
        let is_plain = configured.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte));
        let fault = match configured {
            "" => return Self::stored(&home.join(FILE), is_renewed),
            _ if is_renewed => "--new-token cannot replace it; change it in the settings".to_owned(),
            _ if configured.len() >= SHORTEST && is_plain => return Ok(Self { token: configured.into() }),
            _ => format!(
                "it needs {SHORTEST} or more letters, digits, - and _; `openssl rand -hex 32` makes one"
            ),
        };
        Err(SiteError::Token(fault))
    }

    fn stored(path: &Path, is_renewed: bool) -> Result<Self, SiteError> {
        let settle = || -> io::Result<Self> {
            let kept = if is_renewed { None } else { stored::read::<Self>(path, VERSION)? };
            if let Some(kept) = kept.filter(|kept| kept.token.len() >= SHORTEST) {
                return Ok(kept);
            }
            let mut random = [0; 32];
            getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
            let made = Self { token: hex::encode(random) };
            stored::write(path, VERSION, &made).map(|()| made)
        };
        settle().map_err(|source| SiteError::File { path: path.into(), source })
    }

    pub fn text(&self) -> &str {
        &self.token
    }

    /// What a browser keeps in its place.
    pub fn cookie(&self) -> String {
        mac(&self.token, b"cookie").map(|mac| hex::encode(mac.finalize().into_bytes())).unwrap_or_default()
    }
}

fn mac(secret: &str, content: &[u8]) -> Option<Hmac<Sha256>> {
    Some(
        Hmac::new_from_slice(secret.as_bytes())
            .ok()
            .filter(|_: &Hmac<Sha256>| !secret.is_empty())?
            .chain_update(content),
    )
}

/// An empty secret matches nothing.
pub(crate) fn is_same(secret: &str, given: &str) -> bool {
    let both = mac(secret, secret.as_bytes()).zip(mac(secret, given.as_bytes()));
    both.is_some_and(|(right, given)| given.verify(&right.finalize().into_bytes()).is_ok())
}

/// `signature` is an HMAC-SHA-256 in hex, with or without `sha256=`.
pub(crate) fn is_signed(secret: &str, content: &[u8], signature: &str) -> bool {
    let given = hex::decode(signature.trim_start_matches("sha256=")).ok();
    mac(secret, content).zip(given).is_some_and(|(mac, given)| mac.verify_slice(&given).is_ok())
}
