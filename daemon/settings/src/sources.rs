//! Where one run's settings come from. The files are read for each run, so edits apply at once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::environment::{is_secret_name, is_secret_value};
use crate::files::{read_object, read_secrets};
use crate::layers::Layers;
use crate::profile::{self, Profile};
use crate::{Environment, ProjectRule, Section, SettingsError, Survey, expand, shared_home, travel, tree};

pub const CONFIG_FILE: &str = "config.json";
pub const PROJECT_FILE: &str = "odek.json";
pub const SECRETS_FILE: &str = "secrets.env";
/// What `secrets.env` holds under such a name is a setting, and may well be seen in other text.
const SETTING_ENDINGS: &[&str] = &["_URL", "_HOST", "_PROXY", "_MODEL", "_REGION", "_USER", "_NAME"];
const UNKNOWN: &str = "not a setting that this version knows";

#[derive(Clone, Default)]
pub struct Sources {
    config_path: PathBuf,
    config: Value,
    profile: Option<Profile>,
    /// What `config.json` has under `profiles`.
    entries: Value,
    project_path: PathBuf,
    project: Value,
    is_project_approved: bool,
    secrets: Environment,
    client: Environment,
    /// The client's variables over those of `secrets.env`.
    environment: Environment,
    /// What the session inherits from its last run, below the request's own options.
    inherited: Value,
    options: Value,
    /// For each section read, the keys that it did not know.
    unclaimed: Vec<Vec<String>>,
    project_keys: Vec<&'static str>,
    warnings: Vec<String>,
    survey: Option<Box<Survey>>,
}

impl Sources {
    pub fn load(
        home: &Path,
        workspace: &Path,
        client: Environment,
        options: Value,
    ) -> Result<Self, SettingsError> {
        Self::load_with(read_object(&home.join(CONFIG_FILE))?, home, workspace, client, options)
    }

    /// As they would be if `config.json` held `config`.
    pub fn load_with(
        mut config: Value,
        home: &Path,
        workspace: &Path,
        client: Environment,
        options: Value,
    ) -> Result<Self, SettingsError> {
        let mut warnings = Vec::new();
        let secrets = read_secrets(&home.join(SECRETS_FILE), &mut warnings)?;
        let environment = client.over(&secrets);
        let (config_path, project_path) = (home.join(CONFIG_FILE), workspace.join(PROJECT_FILE));
        // It is there for editors.
        config.as_object_mut().and_then(|keys| keys.shift_remove("$schema"));
        shared_home::apply(home, &mut config, &mut warnings);
        travel::apply(home, &mut config)?;
        // The project's file is not expanded: it could otherwise copy a key into a request.
        expand::expand_all(&mut config, &environment);
        let name = options["profile"]
            .as_str()
            .or(environment.get(profile::VARIABLE))
            .filter(|name| !name.is_empty());
        let profile = name.map(|name| Profile::find(name, home, &config)).transpose()?;
        let entries =
            config.as_object_mut().and_then(|keys| keys.remove(profile::FOLDER)).unwrap_or_default();
        let mut sources = Self {
            entries,
            profile: None,
            project: read_object(&project_path)?,
            is_project_approved: false,
            config_path,
            config,
            project_path,
            secrets,
            client,
            environment,
            inherited: Value::Null,
            options,
            unclaimed: Vec::new(),
            project_keys: Vec::new(),
            warnings,
            survey: None,
        };
        profile.into_iter().for_each(|profile| sources.take_profile(profile));
        Ok(sources)
    }

    /// A provider that a profile's folder defines takes nothing from its namesake but the client id.
    pub fn take_profile(&mut self, profile: Profile) {
        let defined = profile.settings["providers"].as_object().filter(|_| profile.folder.is_some());
        for id in defined.into_iter().flat_map(|providers| providers.keys()) {
            let namesake =
                self.config.get_mut("providers").and_then(|providers| providers.get_mut(id)?.as_object_mut());
            namesake.into_iter().for_each(|keys| keys.retain(|key, _| key == "oauth"));
        }
        self.profile = Some(profile);
    }

    pub fn profile_entries(&self) -> &Value {
        &self.entries
    }

    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// The owner's files, lowest first.
    fn filed(&self) -> impl Iterator<Item = &Value> {
        [&self.config].into_iter().chain(self.profile.iter().map(|profile| &profile.settings))
    }

    /// The same settings for another workspace.
    pub fn in_project(self, workspace: &Path) -> Result<Self, SettingsError> {
        let project_path = workspace.join(PROJECT_FILE);
        Ok(Self { project: read_object(&project_path)?, project_path, ..self })
    }

    /// Adds to what `config.json` says.
    pub fn configure(&mut self, settings: &Value) {
        tree::merge(&mut self.config, settings);
    }

    /// Adds to the highest layer.
    pub fn overrule(&mut self, options: &Value) {
        tree::merge(&mut self.options, options);
    }

    pub fn options(&self) -> &Value {
        &self.options
    }

    /// Whether a flag set this key, for this run or an earlier one of its session.
    pub fn was_typed(&self, key: &str) -> bool {
        [&self.options, &self.inherited].iter().any(|options| tree::get(options, key).is_some())
    }

    /// The client's own `ODEK_*` variable for a top-level key.
    pub fn client_variable(&self, key: &str) -> Option<&str> {
        self.client.get(&format!("ODEK_{}", key.to_uppercase()))
    }

    /// Whether this request's own flags or variables set a top-level key.
    pub fn was_given_now(&self, key: &str) -> bool {
        !self.options[key].is_null() || self.client_variable(key).is_some()
    }

    /// Whether `config.json` or `secrets.env` gives a top-level key any text.
    pub fn files_name(&self, key: &str) -> bool {
        let in_secrets = self.secrets.get(&format!("ODEK_{}", key.to_uppercase()));
        self.filed().filter_map(|file| file[key].as_str()).chain(in_secrets).any(|text| !text.is_empty())
    }

    /// Whether a top-level key can only have come from the files.
    pub fn is_filed(&self, key: &str) -> bool {
        !self.was_typed(key) && self.client_variable(key).is_none()
    }

    /// The variables that commands do not get unless one is lent to them by name.
    pub fn lendable(&self) -> Vec<String> {
        let given = self.command_environment();
        let withheld =
            self.environment.iter().filter(|(name, value)| !given.contains_key(*name) && !value.is_empty());
        withheld.map(|(name, _)| name.to_owned()).filter(|name| !name.starts_with("ODEK_")).collect()
    }

    /// What the project sets of this section that counts only once the user has approved it.
    pub fn awaiting_approval<S: Section>(&self) -> Option<Value> {
        let keys = S::PROJECT.iter().filter(|key| matches!(key.1, ProjectRule::Approved));
        let set: Vec<_> =
            keys.filter_map(|key| Some((key.0, tree::get(&self.project, key.0)?.clone()))).collect();
        (!set.is_empty()).then(|| set.into_iter().collect())
    }

    pub fn approve_project(&mut self) {
        self.is_project_approved = true;
    }

    pub fn inherit(&mut self, options: Value) {
        self.inherited = options;
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn read<S: Section>(&mut self) -> Result<S, SettingsError> {
        let project = self.project_path.display().to_string();
        let mut layers = Layers::new::<S>();
        layers.add_variables(S::ENV, &self.secrets)?;
        layers.add_trusted(&self.config, &self.config_path.display().to_string());
        self.profile.iter().for_each(|profile| layers.add_trusted(&profile.settings, &profile.origin()));
        let allowed = S::PROJECT.iter().filter(|key| match key.1 {
            ProjectRule::Approved => self.is_project_approved,
            ProjectRule::Apart => false,
            _ => true,
        });
        for key in layers.add_project(allowed, &self.project, &project) {
            self.warnings.push(format!("ignored `{key}` in {project}: a project may only tighten it"));
        }
        layers.add_variables(S::ENV, &self.client)?;
        layers.add_trusted(&self.inherited, "the session");
        layers.add_trusted(&self.options, "the command line");

        let (section, unclaimed) = typed(&layers);
        self.survey.iter_mut().for_each(|survey| survey.add::<S>(&layers, &unclaimed, &self.client));
        self.unclaimed.push(unclaimed);
        self.project_keys.extend(S::PROJECT.iter().map(|key| key.0));
        section
    }

    /// Describes the sections that `read_all` reads.
    pub fn survey<T>(&mut self, read_all: impl FnOnce(&mut Self) -> T) -> (Survey, T) {
        self.survey = Some(Box::default());
        let outcome = read_all(self);
        (*self.survey.take().unwrap_or_default(), outcome)
    }

    /// What the project alone sets of the keys that are read apart.
    pub fn read_project<S: Section>(&mut self) -> Result<S, SettingsError> {
        let mut layers = Layers::new::<S>();
        let apart = S::PROJECT.iter().filter(|key| matches!(key.1, ProjectRule::Apart));
        layers.add_project(apart, &self.project, &self.project_path.display().to_string());
        let (section, unknown) = typed(&layers);
        self.warnings.extend(ignored(unknown.into_iter(), &self.project_path, UNKNOWN));
        section
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// What was ignored of the files, and of the sections read so far.
    pub fn warnings_so_far(&self) -> &[String] {
        &self.warnings
    }

    /// What was ignored and why. Meaningful once every section has been read.
    pub fn warnings(&self) -> Vec<String> {
        let unknown = tree::leaves(&self.config).into_iter().map(|(key, _)| key).filter(|key| {
            self.unclaimed
                .iter()
                .all(|section| section.iter().any(|unclaimed| tree::is_within(key, unclaimed)))
        });
        let barred = tree::leaves(&self.project).into_iter().map(|(key, _)| key);
        let barred =
            barred.filter(|key| !self.project_keys.iter().any(|allowed| tree::is_within(key, allowed)));
        let mut warnings = self.warnings.clone();
        warnings.extend(ignored(unknown, &self.config_path, UNKNOWN));
        warnings.extend(ignored(barred, &self.project_path, "not a setting that a project may change"));
        warnings
    }

    /// The secrets in the settings and the environment, each with the name that it has there.
    pub fn secrets(&self) -> Vec<(&str, &str)> {
        // A setting such as `api_key_env` names a variable, and one such as `api_key_cmd` holds no key.
        let configured = self.filed().flat_map(tree::strings).filter(|(key, _)| is_secret_name(key));
        let configured = configured.filter_map(|(key, text)| match key.rsplit('_').next() {
            Some("env") => Some((text, self.environment.get(text)?)),
            Some("cmd" | "url") => None,
            _ => Some((key, text)),
        });
        let is_setting = |name: &str| {
            name.starts_with("ODEK_") || SETTING_ENDINGS.iter().any(|ending| name.ends_with(ending))
        };
        let filed = self.secrets.iter().filter(|(name, _)| is_secret_name(name) || !is_setting(name));
        // A desktop's `*_SESSION` variables are kept from commands, but hold everyday words.
        let ambient = self.client.iter().filter(|(name, _)| is_secret_name(&name.replace("SESSION", "")));
        let variables = filed.chain(ambient);
        // A path under a secret's name, as in `SSH_AUTH_SOCK`, is no secret in itself.
        let is_path = |value: &str| {
            let mut folders = Path::new(value).ancestors().filter(|folder| folder.parent().is_some());
            value.starts_with('/') && folders.any(Path::exists)
        };
        configured.chain(variables).filter(|(_, value)| !is_path(value)).collect()
    }

    /// The client's environment less its secrets and odek's own settings.
    pub fn command_environment(&self) -> BTreeMap<String, String> {
        let (names, known): (Vec<_>, Vec<_>) = self.secrets().into_iter().unzip();
        let is_harmless = |name: &str, value: &str| {
            matches!(name, "PATH" | "HOME")
                || !(name.starts_with("ODEK_")
                    || self.secrets.get(name).is_some()
                    || names.contains(&name)
                    || is_secret_name(name)
                    || is_secret_value(value, &known))
        };
        let harmless = self.client.iter().filter(|(name, value)| is_harmless(name, value));
        harmless.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

/// The section, and the keys that it does not know.
fn typed<S: Section>(layers: &Layers) -> (Result<S, SettingsError>, Vec<String>) {
    let mut unclaimed = Vec::new();
    let mut note = |key: serde_ignored::Path| unclaimed.push(key.to_string().replace(".?", ""));
    let section = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&layers.tree, &mut note));
    let section = section.map_err(|error| {
        let key = error.path().to_string();
        SettingsError::Value { origin: layers.origin_of(&key).to_owned(), key, fault: plainly(error.inner()) }
    });
    (section, unclaimed)
}

fn ignored(keys: impl Iterator<Item = String>, path: &Path, reason: &str) -> Option<String> {
    const SHOWN: usize = 8;
    let keys: Vec<_> = keys.map(|key| format!("`{key}`")).collect();
    let more = if keys.len() > SHOWN { format!(" and {} more", keys.len() - SHOWN) } else { String::new() };
    let shown = keys[..keys.len().min(SHOWN)].join(", ");
    (!keys.is_empty()).then(|| format!("ignored {shown}{more} in {}: {reason}", path.display()))
}

/// serde quotes a string that it did not expect, which may be a key, and names Rust's types.
pub(crate) fn plainly(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message };
    let found = if found.starts_with("invalid type: string") { "it is a string" } else { found };
    let is_object = expected.starts_with("struct ") || expected == "a map";
    let expected = match expected {
        _ if is_object => "an object",
        "u32" | "u64" | "usize" => "a whole number",
        "a nonzero u32" | "a nonzero u64" | "a nonzero usize" => "a whole number above 0",
        "f64" => "a number",
        "a sequence" => "a list",
        other => other,
    };
    format!("{found}, expected {expected}")
}
