//! Lays a release's programs out so that little of them is resident. Most of odek's memory is its own code,
//! which the kernel maps 64 KiB at a time: spread over the file, what every run needs would bring in nearly all.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo:rerun-if-changed=link");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker that a user may have chosen reads these scripts.
    let has_own_linker =
        variable("CARGO_ENCODED_RUSTFLAGS").contains("fuse-ld") || env::var_os("RUSTC_LINKER").is_some();
    if variable("PROFILE") != "release" || has_own_linker {
        return;
    }
    for program in ["odek", "odekd"] {
        println!("cargo:rustc-link-arg-bin={program}=-T{}/link/{program}.ld", variable("CARGO_MANIFEST_DIR"));
    }
    if variable("HOST") == variable("TARGET") && reads_packed_relocations() {
        println!("cargo:rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn reads_packed_relocations() -> bool {
    const SINCE_GLIBC_2: u32 = 36;
    let version = Command::new("getconf")
        .arg("GNU_LIBC_VERSION")
        .output()
        .map(|answer| answer.stdout)
        .unwrap_or_default();
    let minor = |text: &str| text.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok();
    minor(&String::from_utf8_lossy(&version)) >= Some(SINCE_GLIBC_2)
}
