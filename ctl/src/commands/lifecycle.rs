//! `install`, `upgrade`, `check`, `uninstall` and `rollback`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory};
use odek_proto::VERSION;
use semver::Version;
use serde_json::json;

use super::{Cli, keyboard};
use crate::connection::home;
use crate::lifecycle::{Care, Claim, LifecycleError, Payload, Plan, Target, errand};
use crate::render::{self, Report, count};
use crate::{CtlError, launch, systemd};

#[derive(Args)]
pub(super) struct Check {
    /// The prefix that holds bin/ and share/ [default: this odek's, else ~/.local, or /usr/local for root]
    #[arg(long, value_name = "FOLDER")]
    target: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
pub(super) struct Operation {
    #[command(flatten)]
    place: Check,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    care: Care,
}

#[derive(Args)]
pub(super) struct Install {
    #[command(flatten)]
    operation: Operation,
    /// Replace files that are edited or not odek's, saving each as NAME.odek-saved; allow an older version
    #[arg(long)]
    force: bool,
    /// Do not back the home up first, nor have the new version try a copy of it
    #[arg(long)]
    no_backup: bool,
}

#[derive(Args)]
pub(super) struct Upgrade {
    /// Only say what the latest version is
    #[arg(long, conflicts_with_all = ["from", "dry_run", "force", "no_backup", "wait"])]
    check: bool,
    /// Take this release's tarball, which the checksums.txt beside it must list
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    install: Install,
}

#[derive(Args)]
pub(super) struct Uninstall {
    #[command(flatten)]
    operation: Operation,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Check {
    fn target(&self) -> Result<Target, CtlError> {
        Target::choose(self.target.clone())
    }

    pub fn execute(self) -> Result<ExitCode, CtlError> {
        let target = self.target()?;
        require_settled(&target)?;
        let manifest = target.installed()?;
        let drift = manifest.drift(&target);
        let mut lines: Vec<_> =
            drift.iter().map(|(path, how)| format!("{}: {how}", path.display())).collect();
        let sound = count(manifest.files.len() - drift.len(), "file");
        lines.push(format!(
            "odek {} in {}: {sound} as installed.",
            manifest.version,
            target.path().display()
        ));
        let files: Vec<_> =
            drift.iter().map(|(path, how)| json!({"path": path.to_string_lossy(), "state": how})).collect();
        let fields =
            json!({"target": target.path().to_string_lossy(), "version": manifest.version, "drift": files});
        self.report.print(&fields, lines.join("\n")).map(|()| super::exit_code(drift.is_empty()))
    }
}

fn require_settled(target: &Target) -> Result<(), CtlError> {
    if target.is_unsettled() { Err(LifecycleError::Unsettled(target.path().into()).into()) } else { Ok(()) }
}

impl Operation {
    /// A dry run claims nothing, since that writes.
    async fn claim<'a>(&self, target: &'a Target) -> Result<Option<Claim<'a>>, CtlError> {
        if self.dry_run { require_settled(target).map(|()| None) } else { target.claim().await.map(Some) }
    }

    /// The same, where only an installation that exists will do.
    async fn claim_installed<'a>(&self, target: &'a Target) -> Result<Option<Claim<'a>>, CtlError> {
        if !target.has_history() {
            target.installed()?;
        }
        self.claim(target).await
    }

    async fn carry_out(
        &self,
        target: &Target,
        claim: Option<&Claim<'_>>,
        plan: &Plan,
    ) -> Result<(), CtlError> {
        let backup = match claim {
            Some(claim) if !plan.changes.is_empty() => claim.apply(plan, &self.care).await?,
            _ => None,
        };
        let is_gone = claim.is_some() && plan.to.is_none() && systemd::program() == Some(target.daemon());
        if is_gone && systemd::is_installed(&home()?) {
            systemd::remove()?;
            render::complain("its systemd units are removed too");
        }
        let mut fields = json!(plan);
        fields["target"] = target.path().to_string_lossy().into();
        fields["dry_run"] = self.dry_run.into();
        fields["backup"] = json!(backup.as_deref().map(Path::to_string_lossy));
        let listed = plan.changes.iter().filter(|_| self.dry_run);
        let mut lines: Vec<_> = listed.map(|it| format!("{:8}{}", it.verb(), it.path().display())).collect();
        lines.extend(plan.kept.iter().map(|path| format!("Kept {}, which you have edited.", path.display())));
        lines.extend(backup.map(|file| format!("Your data as it was is in {}.", file.display())));
        lines.push(self.summary(target.path(), plan));
        self.place.report.print(&fields, lines.join("\n"))
    }

    fn summary(&self, target: &Path, plan: &Plan) -> String {
        let (is, target) = (if self.dry_run { "would be" } else { "is" }, target.display());
        match (&plan.from, &plan.to) {
            (_, Some(to)) if plan.changes.is_empty() => format!("odek {to} is in {target} already."),
            (Some(from), Some(to)) if from != to => {
                format!("odek {to} {is} in {target}, in place of {from}.")
            }
            (_, Some(to)) => format!("odek {to} {is} in {target}."),
            (_, None) => format!("odek {is} removed from {target}. Your settings and data stay."),
        }
    }

    pub async fn roll_back(self) -> Result<(), CtlError> {
        let target = self.place.target()?;
        let claim = self.claim_installed(&target).await?;
        if claim.as_ref().is_some_and(|claim| claim.has_recovered) {
            let version = target.manifest()?.map(|manifest| manifest.version);
            let fields = json!({"operation": "recovery", "to": version});
            return self.place.report.print(&fields, "The interrupted operation is taken back.");
        }
        self.carry_out(&target, claim.as_ref(), &Plan::rollback(&target)?).await
    }
}

impl Install {
    pub async fn execute(mut self) -> Result<(), CtlError> {
        let (target, payload) = (self.operation.place.target()?, Payload::own(Cli::command())?);
        let claim = self.operation.claim(&target).await?;
        self.put("install", &target, claim.as_ref(), &payload).await?;
        let (programs, path) = (target.path().join("bin"), std::env::var_os("PATH").unwrap_or_default());
        if !std::env::split_paths(&path).any(|folder| folder.canonicalize().unwrap_or(folder) == programs) {
            render::complain(&format!("{} is not on your PATH; add it", programs.display()));
        }
        Ok(())
    }

    async fn put(
        &mut self,
        name: &str,
        target: &Target,
        claim: Option<&Claim<'_>>,
        payload: &Payload,
    ) -> Result<(), CtlError> {
        self.operation.care.no_backup = self.no_backup;
        self.operation.carry_out(target, claim, &Plan::install(name, target, payload, self.force)?).await
    }
}

impl Upgrade {
    pub async fn execute(mut self) -> Result<(), CtlError> {
        let (target, odekd) = (self.install.operation.place.target()?, launch::daemon_program()?);
        if self.check {
            let installed =
                target.manifest()?.map_or(VERSION.into(), |manifest| manifest.version.to_string());
            return self.tell(&installed, &latest(&odekd).await?);
        }
        let claim = self.install.operation.claim_installed(&target).await?;
        let installed = target.installed()?.version.to_string();
        let (flag, which) = match self.from.take() {
            Some(file) => ("--file", file.into_os_string()),
            None => match latest(&odekd).await? {
                tag if self.install.force || is_newer(&tag, &installed)? => ("--tag", tag.into()),
                tag => return self.tell(&installed, &tag),
            },
        };
        let temporary = tempfile::tempdir().map_err(CtlError::System)?;
        let folder = claim.as_ref().map_or(Ok(temporary.path().into()), Claim::scratch)?;
        let unpacked =
            errand(&odekd, ["fetch-release".as_ref(), flag.as_ref(), &*which, folder.as_os_str()]).await?;
        let payload = Payload::unpacked(&folder.join(unpacked.trim_end()))?;
        self.install.put("upgrade", &target, claim.as_ref(), &payload).await
    }

    fn tell(&self, installed: &str, tag: &str) -> Result<(), CtlError> {
        let (is_newer, latest) = (is_newer(tag, installed)?, tag.trim_start_matches('v'));
        let text = match is_newer {
            true => format!("odek {latest} is out, and you have {installed}; `odek upgrade` installs it."),
            false => format!("odek {installed} is up to date; the latest release is {latest}."),
        };
        let fields = json!({"installed": installed, "latest": latest, "is_newer": is_newer});
        self.install.operation.place.report.print(&fields, text)
    }
}

async fn latest(odekd: &Path) -> Result<String, CtlError> {
    Ok(errand(odekd, [OsStr::new("latest-release")]).await?.trim().to_owned())
}

fn is_newer(tag: &str, installed: &str) -> Result<bool, CtlError> {
    let read = |text: &str| {
        Version::parse(text.trim_start_matches('v'))
            .map_err(|_| CtlError::Refused(format!("the release `{text}` is not named like v1.2.3")))
    };
    Ok(read(tag)?.cmp_precedence(&read(installed)?).is_gt())
}

impl Uninstall {
    pub async fn execute(self) -> Result<(), CtlError> {
        let target = self.operation.place.target()?;
        let claim = self.operation.claim_installed(&target).await?;
        let plan = Plan::uninstall(&target)?;
        if claim.is_some() && !self.yes {
            let question = format!("Remove odek from {}? Your data stays.", target.path().display());
            if !keyboard::is_present() || !keyboard::agrees(&question).await {
                return Err(CtlError::Usage("nothing was removed; confirm it, or pass --yes"));
            }
        }
        self.operation.carry_out(&target, claim.as_ref(), &plan).await
    }
}

pub(super) fn bundle(folder: &Path) -> Result<(), CtlError> {
    Payload::own(Cli::command())?.write(folder)
}
