//! A repository's releases, on GitHub or a server that answers like it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use odek_proto::release::platform;
use odek_settings::{EnvKey, EnvKind, Environment, Section, Sources};
use reqwest::redirect::Policy;
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::Value;

use super::{CHECKSUMS, ReleaseError, failed};

const GITHUB: &str = "github.com";
const MOST_ARCHIVE_BYTES: usize = 512 << 20;
const MOST_TEXT_BYTES: usize = 4 << 20;
const MOST_REDIRECTS: usize = 5;
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UpgradeSettings {
    upgrade: Upgrade,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Upgrade {
    source: Repository,
    token_env: String,
}

impl Section for UpgradeSettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_UPGRADE_SOURCE", "upgrade.source", EnvKind::Text)];
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Repository(Option<Url>);

impl TryFrom<String> for Repository {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().trim_end_matches('/').trim_end_matches(".git");
        let path = text.trim_start_matches(GITHUB).trim_start_matches('/');
        let url = if text.contains("://") { text.into() } else { format!("https://{GITHUB}/{path}") };
        let is_plain = |url: &Url| url.path().matches('/').count() == 2 && url.username().is_empty();
        match Url::parse(&url).ok().filter(|url| is_safe(url) && is_plain(url)) {
            None if !text.is_empty() => Err("write OWNER/REPOSITORY, or https://HOST/OWNER/REPOSITORY"),
            url => Ok(Self(url)),
        }
    }
}

/// The checksums come the same way as the archive, so the way itself must be trusted.
fn is_safe(url: &Url) -> bool {
    url.scheme() == "https"
        || (url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost")))
}

impl Upgrade {
    /// GitHub's token goes to no other host unless the settings say so.
    fn token<'a>(&self, repository: &Url, environment: &'a Environment) -> Option<&'a str> {
        let usual =
            ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().filter(|_| repository.host_str() == Some(GITHUB));
        [&*self.token_env].into_iter().chain(usual).find_map(|name| environment.get(name))
    }
}

fn latest_api(repository: &Url) -> String {
    let root = match repository.host_str() {
        Some(GITHUB) => format!("https://api.{GITHUB}"),
        _ => format!("{}/api/v3", repository.origin().ascii_serialization()),
    };
    format!("{root}/repos{}/releases/latest", repository.path())
}

fn archive_name() -> String {
    format!("odek-{}.tar.gz", platform())
}

pub struct ReleaseSource {
    repository: Url,
    token: Option<String>,
    environment: Environment,
}

impl ReleaseSource {
    pub fn configured(home: &Path, environment: Environment) -> Result<Self, ReleaseError> {
        let mut sources = Sources::load(home, home, environment, Value::Null)?;
        let upgrade = sources.read::<UpgradeSettings>()?.upgrade;
        let (repository, environment) =
            (upgrade.source.0.clone().ok_or(ReleaseError::NoSource)?, sources.environment().clone());
        Ok(Self {
            token: upgrade.token(&repository, &environment).map(str::to_owned),
            repository,
            environment,
        })
    }

    /// The latest release's tag. When the API refuses, as it does past its rate limit, the release page still tells.
    pub async fn latest(&self) -> Result<String, ReleaseError> {
        let url = latest_api(&self.repository);
        let answer = self.get(&url, self.token.as_deref()).await?;
        if [401, 403, 429].contains(&answer.status().as_u16()) {
            return self.latest_on_page().await;
        }
        let mut body = Vec::new();
        receive(&url, answer, MOST_TEXT_BYTES, &mut body).await?;
        let release: Value = serde_json::from_slice(&body).unwrap_or_default();
        let tag = release["tag_name"].as_str().ok_or_else(|| refused(&url, "the answer names no release"))?;
        let is_ours =
            release["assets"].as_array().into_iter().flatten().any(|asset| asset["name"] == archive_name());
        if is_ours {
            Ok(tag.into())
        } else {
            Err(ReleaseError::Foreign(format!("{tag} of {}", self.repository)))
        }
    }

    async fn latest_on_page(&self) -> Result<String, ReleaseError> {
        let url = format!("{}/releases/latest", self.repository);
        let page = self.get(&url, None).await?;
        let tag = page.url().path().split_once("/releases/tag/").map(|(_, tag)| tag.replace("%2B", "+"));
        tag.ok_or_else(|| {
            refused(&url, format!("the API refused, and this page names no release ({})", page.status()))
        })
    }

    /// Puts the archive and the checksums in `folder`, and returns the archive.
    pub async fn download(&self, tag: &str, folder: &Path) -> Result<PathBuf, ReleaseError> {
        for (name, most) in [(CHECKSUMS.into(), MOST_TEXT_BYTES), (archive_name(), MOST_ARCHIVE_BYTES)] {
            let (url, path) =
                (format!("{}/releases/download/{tag}/{name}", self.repository), folder.join(&name));
            let mut file = File::create(&path).map_err(failed("write", &path))?;
            receive(&url, self.get(&url, None).await?, most, &mut file).await?;
        }
        Ok(folder.join(archive_name()))
    }

    /// The token does not follow a redirect to another host.
    async fn get(&self, url: &str, token: Option<&str>) -> Result<Response, ReleaseError> {
        let policy = Policy::custom(|hop| match hop.previous().len() {
            ..=MOST_REDIRECTS if is_safe(hop.url()) => hop.follow(),
            _ => hop.error("it redirects too often, or away from https"),
        });
        let client = odek_models::client_with(&self.repository, &self.environment, |it| {
            it.redirect(policy).read_timeout(SILENCE)
        })?;
        let request = token.into_iter().fold(client.get(url), |request, token| request.bearer_auth(token));
        request.send().await.map_err(|error| refused(url, cause(&error)))
    }
}

async fn receive(
    url: &str,
    mut answer: Response,
    most: usize,
    into: &mut impl Write,
) -> Result<(), ReleaseError> {
    if !answer.status().is_success() {
        return Err(refused(url, format!("{}; check upgrade.source", answer.status())));
    }
    let (mut size, cut) =
        (0, |error| refused(url, format!("the download was cut ({}); try again", cause(&error))));
    while let Some(piece) = answer.chunk().await.map_err(cut)? {
        size += piece.len();
        if size > most {
            return Err(refused(url, format!("it is over the limit of {} MiB", most >> 20)));
        }
        into.write_all(&piece).map_err(|error| refused(url, error))?;
    }
    Ok(())
}

fn refused(url: &str, fault: impl ToString) -> ReleaseError {
    ReleaseError::Download { url: url.into(), fault: fault.to_string() }
}

fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repository(text: &str) -> Option<Url> {
        Repository::try_from(text.to_owned()).ok()?.0
    }

    #[test]
    fn githubs_token_goes_to_githubs_api_alone() {
        let (hub, other) = (repository("a/b").unwrap(), repository("https://git.example/a/b.git").unwrap());
        assert_eq!(latest_api(&hub), "https://api.github.com/repos/a/b/releases/latest");
        assert_eq!(latest_api(&other), "https://git.example/api/v3/repos/a/b/releases/latest");
        let both = Environment::from_iter([("GH_TOKEN", "second"), ("GITHUB_TOKEN", "first")]);
        assert_eq!(Upgrade::default().token(&hub, &both), Some("first"));
        assert_eq!(
            Upgrade::default().token(&hub, &Environment::from_iter([("GH_TOKEN", "second")])),
            Some("second")
        );
        assert_eq!(Upgrade::default().token(&other, &both), None);
    }

    #[test]
    fn a_source_is_one_repository_over_https() {
        for text in ["", "a", "a/b/c", "http://git.example/a/b", "https://me:pw@git.example/a/b"] {
            assert_eq!(repository(text), None, "{text}");
        }
    }
}
