//! The names by which a release is known, to the program that makes it and the one that fetches it.

/// Tells a release of this project from one of another that is also called odek.
pub const PRODUCT: &str = "odek-rs";
/// Inside a release. It has `format`, `product`, `version` and `platform`.
pub const LABEL: &str = "share/odek/release.json";
pub const LABEL_FORMAT: u32 = 1;

/// Such as `linux-amd64`.
pub fn platform() -> String {
    let processor = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("linux-{processor}")
}
