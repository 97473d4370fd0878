//! Session journals and their index, and the smaller stores beside them.
//!
//! The journals are the truth. The index only makes listing fast, and can be rebuilt from them.

mod audit;
mod database;
mod error;
mod forks;
mod grants;
mod index;
mod journal;
mod kept;
mod layout;
mod ledger;
mod sessions;

pub use audit::{Audit, Verified};
pub use error::StoreError;
pub use forks::Records;
pub use grants::{Grant, Granted, Grants};
pub use index::Summary;
pub use journal::Reader;
pub use kept::{Change, Kept};
pub use ledger::{Charge, Ledger};
pub use sessions::{Loaded, OpenSession, Store};
