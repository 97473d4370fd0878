//! End-to-end tests: the real binaries, a scratch home and a scripted model, linked as one program.

mod approvals;
mod attachments;
mod audit;
mod background;
mod budgets;
mod containers;
mod context;
mod crashes;
mod credentials;
mod daemon;
mod endurance;
mod events;
mod fallback;
mod file_tools;
mod formats;
mod injection;
mod leaving;
#[cfg(feature = "local")]
mod local;
mod logins;
mod output;
mod policy;
mod power;
mod profiles;
mod providers;
mod rig;
mod runs;
mod sandbox;
mod schedule;
mod secrets;
mod sessions;
mod settings;
mod shell;
mod switching;
mod toolchains;
mod upkeep;
