//! The text that a loop works toward. It is hashed each time that it is read, so only the approved one is ever used.

use std::path::{Path, PathBuf};

use odek_runtime::read_inside;
use odek_settings::text;

use crate::{LoopError, State, hash_of};

pub(crate) const MAX_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Contract {
    pub path: PathBuf,
    pub text: String,
    pub hash: String,
}

impl Contract {
    pub fn read(root: &Path, path: &Path) -> Result<Self, LoopError> {
        let refuse = |why: String| LoopError::NoContract { path: path.into(), why };
        // With the folder resolved, only a link in the project itself is held to the project.
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let path = folder.zip(path.file_name()).map_or(path.into(), |(folder, name)| folder.join(name));
        let bound = if path.starts_with(root) { root } else { Path::new("/") };
        let bytes = read_inside(bound, &path, MAX_BYTES).map_err(|error| refuse(error.to_string()))?;
        let bytes = bytes.ok_or_else(|| refuse("there is no such file".into()))?;
        let text = text::decode(&bytes).map_err(|error| refuse(error.to_string()))?;
        if text.trim().is_empty() {
            return Err(refuse("it is empty".into()));
        }
        Ok(Self { path, text: text.trim().replace("\r\n", "\n"), hash: hash_of(bytes) })
    }

    /// The approved contract, from where it was last seen or from where it has moved to.
    pub fn approved(state: &State, moved_to: Option<&Path>) -> Result<Self, LoopError> {
        let found = Self::read(&state.root, moved_to.unwrap_or(&state.contract_path))?;
        if found.hash == state.contract_hash {
            Ok(found)
        } else {
            Err(LoopError::ContractChanged(found.path))
        }
    }
}
