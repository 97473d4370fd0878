//! Which session a request means.

use odek_core::{Header, Status, UserMessage};
use odek_store::{Store, StoreError, Summary};

use crate::compose::compose;
use crate::{Caller, Service, ServiceError, Turn};

impl Service {
    /// The session, the message, and whether the session is new.
    pub(crate) async fn locate(
        &self,
        caller: &Caller,
        turn: Turn,
    ) -> Result<(Header, Option<UserMessage>, bool), ServiceError> {
        let (id, message) = match turn {
            Turn::New { draft, save } => {
                let message = compose(draft, caller)?;
                let header = Header { temporary: !save, ..header_for(Store::new_id(), caller) };
                return Ok((header, Some(message), true));
            }
            Turn::Continue { draft, id } => {
                let message = compose(draft, caller)?;
                (self.named_or_latest(id, caller, SAVED).await?, Some(message))
            }
            Turn::Say { id, message }
                if matches!(self.store.reader(&id, 0), Err(StoreError::NoSession(_))) =>
            {
                return Ok((header_for(id, caller), Some(message), true));
            }
            Turn::Say { id, message } => (id, Some(message)),
            Turn::Resume { id } => (self.named_or_latest(id, caller, UNFINISHED).await?, None),
        };
        let header = self.store.header(&id)?;
        if header.origin.parent().is_some() {
            return Err(ServiceError::Subagent(
                "its limits have ended with its run; go on in its parent's session".into(),
            ));
        }
        // A journal that lost its first record starts again where the caller is.
        let is_lost = header.workspace.as_os_str().is_empty();
        Ok((if is_lost { header_for(id, caller) } else { Header { id, ..header } }, message, false))
    }

    pub(crate) async fn running_or_latest(
        &self,
        id: Option<String>,
        caller: &Caller,
    ) -> Result<String, ServiceError> {
        match self.named_or_latest(id.clone(), caller, UNENDED).await {
            Ok(found) if self.runtime.run_of(&found).is_some() => Ok(found),
            _ => self.named_or_latest(id, caller, SAVED).await,
        }
    }

    async fn named_or_latest(
        &self,
        id: Option<String>,
        caller: &Caller,
        kind: Kind,
    ) -> Result<String, ServiceError> {
        if let Some(id) = id {
            return Ok(id);
        }
        let (origin, directory) = (caller.origin.clone(), caller.directory.clone());
        let found = self
            .store
            .newest_in(directory.clone(), move |found| found.origin == origin && (kind.fits)(found));
        Ok(found.await?.ok_or(ServiceError::NoneHere { directory, wanted: kind.name, fix: kind.fix })?.id)
    }
}

fn header_for(id: String, caller: &Caller) -> Header {
    let (origin, workspace) = (caller.origin.clone(), caller.directory.clone());
    Header {
        id,
        audience: odek_schedule::Destination::of(&origin).audience(),
        origin,
        workspace,
        ..Header::default()
    }
}

/// A kind of session that a command looks for when it is given no id.
#[derive(Clone, Copy)]
struct Kind {
    fits: fn(&Summary) -> bool,
    name: &'static str,
    fix: &'static str,
}

const SAVED: Kind = Kind {
    fits: |summary| !summary.temporary,
    name: "saved session",
    fix: "start one with `odek run --session`, or name one from `odek session list`",
};
const UNFINISHED: Kind = Kind {
    fits: |summary| summary.status != Some(Status::Ok),
    name: "unfinished run",
    fix: "`odek continue` adds a turn to a finished one",
};
const UNENDED: Kind = Kind { fits: |summary| summary.status.is_none(), ..UNFINISHED };
