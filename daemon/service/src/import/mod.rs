//! `odek import`. One module for each program reads its files into `Found`; `adding` takes that in.
//!
//! The source is only read, and nothing here is replaced, so an import can be repeated.

mod adding;
mod found;
mod go_odek;
mod hermes;
mod markdown;
mod odin;
mod openclaw;
mod remembering;
mod timing;

use std::path::{Path, PathBuf};

use self::found::Found;
pub use self::found::{Item, Outcome};
pub use self::go_odek::protect_shared_home;
use crate::{Caller, Service, ServiceError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error("found nothing of the Go odek, the Go Odin, OpenClaw or Hermes; name the folder with --from")]
    NoneFound,
    #[error("found {0}; name one, as in `odek import hermes`")]
    Several(String),
    #[error("found nothing of {program} in {places}; name its folder with --from")]
    NotThere { program: String, places: String },
    #[error("cannot read {}: {fault}", path.display())]
    Unreadable { path: PathBuf, fault: String },
    #[error("--take-jobs is for a home that is shared with the Go odek; other imports need no such step")]
    NotShared,
    #[error("an import goes to the default settings; leave out --profile")]
    Profile,
}

struct Program {
    name: &'static str,
    /// With which it is pointed at another folder.
    variable: &'static str,
    /// From the user's home, or with `.` from the current directory.
    usual: &'static [&'static str],
    is_in: fn(&Path) -> bool,
    read: fn(&Path, &mut Found) -> Result<(), ImportError>,
}

const PROGRAMS: [Program; 4] = [go_odek::PROGRAM, odin::PROGRAM, openclaw::PROGRAM, hermes::PROGRAM];

pub struct Import {
    /// Empty for whichever is found.
    pub program: String,
    pub folder: Option<PathBuf>,
    pub is_trial: bool,
    pub takes_jobs: bool,
}

pub struct Imported {
    pub program: &'static str,
    pub folder: PathBuf,
    pub items: Vec<Item>,
}

impl Program {
    fn places(&self, caller: &Caller, stated: Option<&Path>) -> Vec<PathBuf> {
        let home = Path::new(caller.environment.get("HOME").unwrap_or("/"));
        match stated.or(caller.environment.get(self.variable).map(Path::new)) {
            Some(folder) => vec![caller.directory.join(folder)],
            None => self
                .usual
                .iter()
                .map(|it| if *it == "." { caller.directory.clone() } else { home.join(it) })
                .collect(),
        }
    }
}

fn locate(caller: &Caller, import: &Import) -> Result<(&'static Program, PathBuf), ImportError> {
    let named =
        || PROGRAMS.iter().filter(|program| import.program.is_empty() || program.name == import.program);
    let places = |program: &Program| program.places(caller, import.folder.as_deref());
    // Where the user names both, a Go odek's folder needs no sign that tells it from one of ours.
    let is_stated = !import.program.is_empty() && import.folder.is_some();
    let is_in = |program: &Program, folder: &Path| {
        (program.is_in)(folder) || (is_stated && program.name == "odek" && go_odek::may_be_in(folder))
    };
    let mut found: Vec<_> = named()
        .filter_map(|it| Some((it, places(it).into_iter().find(|folder| is_in(it, folder))?)))
        .collect();
    match found.len() {
        0 if import.program.is_empty() => Err(ImportError::NoneFound),
        0 => {
            let tried: Vec<_> = named().flat_map(places).map(|path| path.display().to_string()).collect();
            Err(ImportError::NotThere { program: import.program.clone(), places: tried.join(" or ") })
        }
        1 => Ok(found.remove(0)),
        _ => Err(ImportError::Several(found.iter().map(|(it, _)| it.name).collect::<Vec<_>>().join(" and "))),
    }
}

impl Service {
    pub async fn import(&self, caller: Caller, import: Import) -> Result<Imported, ImportError> {
        if caller.profile().or(caller.environment.get(odek_proto::PROFILE_VARIABLE)).is_some() {
            return Err(ImportError::Profile);
        }
        let (program, folder) = locate(&caller, &import)?;
        let is_shared = folder.canonicalize().ok() == self.home.path().canonicalize().ok();
        if import.takes_jobs && !is_shared {
            return Err(ImportError::NotShared);
        }
        let (read, source, mut found) = (program.read, folder.clone(), Found::new(program.name, is_shared));
        let reading = tokio::task::spawn_blocking(move || read(&source, &mut found).map(|()| found));
        let found = reading.await.map_err(ServiceError::from)??;
        // A project's settings and skills have no say in it.
        let caller = Caller { directory: self.home.path().into(), ..caller };
        let items = adding::Adding { service: self, caller, import: &import }.all(found).await?;
        Ok(Imported { program: program.name, folder, items })
    }
}
