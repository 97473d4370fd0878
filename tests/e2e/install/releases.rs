//! Small releases whose programs hand over to the real ones, and a server that offers them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use odek_proto::{VERSION, release};
use serde_json::json;

use super::script;
use crate::rig::{ODEK, Piece, Ran, Response, Rig, Running, serve};

pub fn next_version() -> String {
    format!("9{}", &VERSION[1..])
}

/// The real programs, with the next version's number in the place of theirs.
fn next_programs(rig: &Rig) -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("next-version");
        let patch = r#"mkdir -p "$2"; for name in odek odekd; do
            LC_ALL=C sed "s/${3//./\\.}/$4/g" "${1%/*}/$name" >"$2/$name.$$"; chmod +x "$2/$name.$$"; mv "$2/$name.$$" "$2/$name"; done"#;
        script(rig, patch, &[ODEK, folder.to_str().unwrap(), VERSION, &next_version()]);
        folder
    })
}

pub struct Release {
    pub version: String,
    pub product: &'static str,
    /// Shell that its `odekd` runs first.
    pub quirk: &'static str,
}

impl Release {
    pub fn next() -> Self {
        Self { version: next_version(), product: release::PRODUCT, quirk: "" }
    }

    pub fn present() -> Self {
        Self { version: VERSION.into(), ..Self::next() }
    }

    /// Returns the tarball, which has its checksums beside it.
    pub fn pack(&self, rig: &Rig) -> PathBuf {
        let real =
            if self.version == VERSION { Path::new(ODEK).parent().unwrap() } else { next_programs(rig) };
        let folder = tempfile::tempdir_in(rig.root.path()).unwrap().keep();
        for (name, first) in [("odek", ""), ("odekd", self.quirk)] {
            let text = format!("#!/bin/bash\n{first}\nexec -a \"$0\" '{}/{name}' \"$@\"\n", real.display());
            rig.write(folder.join("odek/bin").join(name), text);
        }
        let label = json!({"format": 1, "product": self.product, "version": self.version, "platform": release::platform()});
        rig.write(folder.join("odek").join(release::LABEL), label.to_string());
        rig.write(folder.join(format!("odek/share/odek/only-{}", self.version)), "text");
        let name = format!("odek-{}.tar.gz", release::platform());
        script(
            rig,
            r#"cd "$1"; tar czf "$2" odek; sha256sum "$2" >checksums.txt"#,
            &[folder.to_str().unwrap(), &name],
        );
        folder.join(name)
    }
}

pub struct Installed {
    pub rig: Rig,
    pub target: PathBuf,
}

impl Installed {
    /// The present version, with its daemon running.
    pub fn new(rig: Rig) -> Self {
        let this = Self { target: rig.home.join("prefix"), rig };
        this.rig.write(
            this.target.join("lib/odek/manifest.json"),
            r#"{"format": 1, "version": "0.0.0", "files": {}}"#,
        );
        let tarball = Release::present().pack(&this.rig);
        this.rig
            .odek(&[
                "upgrade",
                "--no-backup",
                "--from",
                tarball.to_str().unwrap(),
                "--target",
                this.target.to_str().unwrap(),
            ])
            .ok();
        Running::start(
            this.rig
                .program(this.target.join("bin/odekd"))
                .arg("--detach")
                .stderr(std::process::Stdio::null()),
        );
        crate::rig::wait_until("the daemon answers", || this.rig.daemon_pid().is_some());
        this
    }

    /// One of the commands that take `--target`.
    pub fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.rig.program(self.target.join("bin/odek"));
        command.args(arguments).arg("--target").arg(&self.target);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Running::start(&mut self.command(arguments)).wait()
    }

    pub fn odek(&self, arguments: &[&str]) -> Ran {
        Running::start(self.rig.program(self.target.join("bin/odek")).args(arguments)).wait()
    }

    /// The files, the client and the running daemon all are of this version.
    #[track_caller]
    pub fn assert_is(&self, version: &str) {
        assert_eq!(self.run(&["check", "--json"]).ok().json()["version"], version);
        assert_eq!(self.odek(&["version", "--json"]).json()["version"], version);
        assert_eq!(self.odek(&["daemon", "status", "--json"]).ok().json()["version"], version);
        let own = fs::read_dir(self.target.join("share/odek")).unwrap().count();
        assert_eq!(own, 2, "another version's file is left");
    }
}

#[derive(Default)]
pub struct Hub {
    pub tarball: PathBuf,
    pub api_status: Option<u16>,
    pub is_cut: bool,
    pub is_anothers: bool,
    /// Each path that came with a token.
    pub authorised: Vec<String>,
}

impl Hub {
    /// Serves the repository `acme/odek`, and makes it the rig's source.
    pub fn offer(rig: &Rig, release: &Release) -> Arc<Mutex<Self>> {
        let hub = Arc::new(Mutex::new(Self { tarball: release.pack(rig), ..Self::default() }));
        let (served, tag) = (Arc::clone(&hub), format!("v{}", release.version));
        let url = serve(move |request| {
            let mut hub = served.lock().unwrap();
            hub.authorised.extend(
                request.headers.get("authorization").map(|token| format!("{token} {}", request.path)),
            );
            hub.answer(&request.path, &tag)
        });
        rig.configure(json!({"upgrade": {"source": format!("{url}/acme/odek"), "token_env": "HUB_TOKEN"}}));
        hub
    }

    fn answer(&self, path: &str, tag: &str) -> Response {
        let body = |status, bytes: Vec<u8>| Response {
            status,
            headers: Vec::new(),
            pieces: vec![Piece::Bytes(bytes)],
        };
        let moved = |to: String| Response { headers: vec![("location", to)], ..body(302, Vec::new()) };
        let asset = if self.is_anothers {
            "odek-linux-amd64"
        } else {
            self.tarball.file_name().unwrap().to_str().unwrap()
        };
        if path == "/api/v3/repos/acme/odek/releases/latest" {
            body(
                self.api_status.unwrap_or(200),
                json!({"tag_name": tag, "assets": [{"name": asset}]}).to_string().into(),
            )
        } else if path == "/acme/odek/releases/latest" {
            moved(format!("/acme/odek/releases/tag/{tag}"))
        } else if let Some(name) = path.strip_prefix(&format!("/acme/odek/releases/download/{tag}/")) {
            moved(format!("/storage/{name}"))
        } else if let Some(name) = path.strip_prefix("/storage/") {
            let bytes = fs::read(self.tarball.with_file_name(name)).unwrap();
            let half = vec![Piece::Bytes(bytes[..bytes.len() / 2].into()), Piece::Cut];
            if self.is_cut && name == asset {
                Response { pieces: half, ..body(200, Vec::new()) }
            } else {
                body(200, bytes)
            }
        } else {
            body(if path.contains("/releases/tag/") { 200 } else { 404 }, Vec::new())
        }
    }
}
