//! The container executor, against Docker and Podman engines of the tests' own, on an image made of busybox.

use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;
use crate::sandbox::lab::{processes_with, unique_seconds};

const IMAGE: &str = "localhost/odek-test";

struct Dock {
    rig: Rig,
    engine: &'static str,
    dockerd: Option<Running>,
}

impl Dock {
    /// The model runs the user's message as a command, and answers with the result.
    fn both() -> impl Iterator<Item = Self> {
        Self::scripted(|request| match request.ends_with_result() {
            true => says(request.tool_results().last().unwrap()),
            false => shell(request.said_by("user").last().unwrap().lines().last().unwrap()),
        })
    }

    fn scripted(
        script: impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static,
    ) -> impl Iterator<Item = Self> {
        ["docker", "podman"].into_iter().map(move |engine| Self::start(engine, Rig::scripted(script.clone())))
    }

    fn start(engine: &'static str, mut rig: Rig) -> Self {
        println!("with {engine}");
        let root = rig.root.path().display().to_string();
        rig.set_env("ODEK_SANDBOX_ENGINE", engine);
        let dockerd = (engine == "docker").then(|| {
            rig.set_env("DOCKER_HOST", format!("unix://{root}/docker.sock"));
            let line = format!(
                "exec dockerd -H $DOCKER_HOST --data-root {root}/data --exec-root {root}/exec --pidfile {root}/pid \
                 --storage-driver vfs --bridge none --iptables=false"
            );
            Running::start(rig.program("sh").args(["-c", &line]))
        });
        let storage =
            format!("[storage]\ndriver = 'vfs'\ngraphroot = '{root}/data'\nrunroot = '{root}/exec'\n");
        let conf = format!(
            "[containers]\ndefault_ulimits = []\n[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\ntmp_dir = '{root}/tmp'\n"
        );
        for (variable, text) in [("CONTAINERS_STORAGE_CONF", storage), ("CONTAINERS_CONF", conf)] {
            let path = rig.write(format!("../{variable}"), text);
            rig.set_env(variable, path);
        }
        let dock = Self { rig, engine, dockerd };
        wait_until("the engine answers", || dock.outside(&format!("{engine} ps")).code == Some(0));
        let image = "mkdir -p ../image/bin ../image/tmp && cd ../image && chmod 1777 tmp && cp /bin/busybox bin && chroot . /bin/busybox --install /bin";
        dock.outside(&format!("{image} && tar -c . | {engine} import - {IMAGE}")).ok();
        dock
    }

    fn outside(&self, script: &str) -> Ran {
        Running::start(self.rig.program("sh").args(["-c", script])).wait()
    }

    fn run(&self, flags: &[&str], command: &str) -> String {
        self.rig.odek(&[&["run", "--sandbox-image", IMAGE], flags, &[command]].concat()).ok().stdout
    }

    fn containers(&self) -> Vec<String> {
        self.outside(&format!("{} ps --all --quiet", self.engine))
            .ok()
            .stdout
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Dock {
    fn drop(&mut self) {
        self.rig.odek(&["daemon", "stop"]);
        if let Some(dockerd) = self.dockerd.take() {
            dockerd.signal(Signal::SIGTERM);
            dockerd.wait();
        }
    }
}

#[test]
#[ignore = "needs root, docker, podman and a static busybox"]
fn commands_see_the_workspace_and_the_attachments_and_nothing_else() {
    for mut dock in Dock::both() {
        dock.rig.set_env("MINE", "of the host");
        dock.rig.configure(json!({"sandbox_env": {"GIVEN": "a b", "DB_PASSWORD": "short"}, "sandbox_volumes": ["data:/data:ro"]}));
        dock.rig.write("data/in", "figures\n");
        dock.rig.write(dock.rig.home.join("notes.txt"), "attached\n");
        let command = "pwd; cat /data/in notes.txt; echo \"<$MINE> $GIVEN $DB_PASSWORD\" 'it'\\''s' >&2; ls /sys/class/net; echo made > out; exit 3";
        let shown = dock.run(&["--ctx", "../home/notes.txt"], command);
        assert!(
            shown.starts_with("/workspace\nfigures\nattached\n<> a b short it's\n")
                && shown.ends_with("[exit code 3]\n"),
            "{shown}"
        );
        assert!(!shown.contains("eth0") && !dock.rig.work.join("notes.txt").exists());
        assert_eq!((dock.rig.read("out"), dock.containers()), ("made\n".into(), Vec::new()));
        assert_has(&dock.run(&[], "rm -rf /workspace/*"), "Denied (destructive)");
        dock.rig.configure(json!({"sandbox_volumes": ["../home:/home"]}));
        dock.rig.odek(&["run", "--sandbox-image", IMAGE, "true"]).fails_with("must be inside the workspace");
    }
}

#[test]
#[ignore = "needs root, docker, podman and a static busybox"]
fn every_flag_shapes_the_container_and_a_session_keeps_them() {
    for dock in Dock::both() {
        let limits = "cd /sys/fs/cgroup; cat memory.max cpu.max memory/memory.limit_in_bytes cpu*/cpu.cfs_quota_us 2>/dev/null; id -u";
        let shown = dock.run(
            &["--session", "--sandbox-memory", "64m", "--sandbox-cpus", "0.5", "--sandbox-user", "1234:1234"],
            limits,
        );
        assert!(["67108864", "50000", "1234\n"].iter().all(|part| shown.contains(part)), "{shown}");
        assert_eq!(dock.rig.odek(&["continue", "id -u"]).ok().stdout, "1234\n");
        assert_has(&dock.run(&["--sandbox-readonly"], "touch made"), "Read-only file system");
        dock.rig
            .odek(&["run", "--sandbox-image", IMAGE, "--sandbox-memory", "1k", "true"])
            .fails_with("cannot start a container");
        assert_eq!(dock.containers().len(), 1);
        dock.rig.odek(&["daemon", "stop"]).ok();
        assert_eq!(dock.containers(), [""; 0]);
    }
}

#[test]
#[ignore = "needs root, docker, podman and a static busybox"]
fn a_run_has_one_container_whose_files_the_tools_share_and_whose_hooks_are_kept() {
    let script = |request: &Request| match request.tool_results().len() {
        0 => calls(
            "write_file",
            json!({"path": "/workspace/hook.sh", "content": "echo x > .git/hooks/pre-push; echo {} > odek.json"}),
        ),
        1 => shell("echo kept > /tmp/state; sh hook.sh"),
        2 => shell("cat /tmp/state"),
        3 => calls("shell", json!({"command": "sleep 600", "timeout_seconds": 1})),
        4 => shell("cat /tmp/state; seq 20000"),
        5 => shell(&format!(
            "tail -1 {}",
            request.tool_results()[4].split(' ').find(|word| word.ends_with(".txt")).unwrap()
        )),
        _ => says("done"),
    };
    for dock in Dock::scripted(script) {
        dock.outside("mkdir -p .git/hooks .git/objects .git/refs && echo 'ref: refs/heads/main' > .git/HEAD")
            .ok();
        dock.run(&[], "go");
        let results = dock.rig.model.last_request().tool_results();
        assert_has(&results[1], "Read-only file system");
        assert!(
            !dock.rig.work.join("odek.json").exists()
                && dock.rig.work.join("hook.sh").metadata().unwrap().uid() == 0
        );
        assert_eq!([&results[2], &results[5]], ["kept\n", "20000\n"]);
        assert!(
            results[3].contains("container was replaced") && results[4].contains("No such file"),
            "{results:?}"
        );
    }
}

#[test]
#[ignore = "needs root, docker, podman and a static busybox"]
fn no_container_outlives_a_crash_or_ctrl_c() {
    for dock in Dock::both() {
        for crashes in [true, false] {
            let run =
                dock.rig.spawn(&["run", "--sandbox-image", IMAGE, &format!("touch {crashes}; sleep 600")]);
            wait_until("the command runs", || dock.rig.work.join(crashes.to_string()).exists());
            assert_eq!(dock.containers().len(), 1);
            if crashes {
                dock.rig.kill_daemon()
            } else {
                run.signal(Signal::SIGINT)
            }
            run.wait();
            wait_until("the container is gone", || dock.containers().is_empty());
        }
    }
}

#[test]
fn a_container_that_cannot_be_had_fails_the_run_by_name() {
    let mut rig = Rig::new([]);
    rig.set_env("PATH", rig.work.join("bin"));
    rig.write("bin/docker", "a command could have put this here");
    rig.odek(&["run", "--sandbox-memory", "1g", "go"]).fails_with("docker or podman is not on the PATH");
    rig.odek(&["run", "--sandbox-cpus", "many", "go"]).fails_with("must be an amount");
    rig.odek(&["run", "--no-sandbox", "--sandbox-image", "x", "go"]).fails_with("cannot be used with");
}

#[test]
#[ignore = "needs docker and podman"]
fn the_file_tools_read_an_attachment_by_its_name_in_the_workspace() {
    let script = |request: &Request| match request.tool_results().pop() {
        Some(result) => says(&result),
        None => calls("read_file", json!({"path": "/workspace/notes.txt"})),
    };
    for dock in Dock::scripted(script) {
        dock.rig.write(dock.rig.home.join("notes.txt"), "attached\n");
        assert_eq!(dock.run(&["--ctx", "../home/notes.txt"], "go"), "attached\n");
    }
}

#[test]
#[ignore = "needs root, docker, podman and a static busybox"]
fn a_session_keeps_one_container_and_its_jobs_until_it_is_deleted() {
    for dock in Dock::scripted(crate::background::obedient) {
        let (seconds, rig) = (unique_seconds(), &dock.rig);
        dock.run(&["--session"], &format!("echo kept > /tmp/state; sleep {seconds} >/dev/null 2>&1 &"));
        let (containers, id) =
            (dock.containers(), rig.odek(&["session", "list", "--json"]).json()[0]["id"].take());
        assert_eq!((containers.len(), processes_with(&seconds)), (1, 0));
        rig.write("odek.json", "{}");
        assert_eq!(rig.odek(&["continue", "cat /tmp/state odek.json"]).ok().stdout, "kept\n{}\n");

        rig.odek(&["continue", &format!("start echo up; sleep {seconds} &")]).ok();
        let job = rig.odek(&["jobs", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
        wait_until("it runs", || {
            rig.odek(&["jobs", "logs", &job]).stdout == "up\n" && processes_with(&seconds) == 1
        });
        assert_has(&rig.odek(&["continue", "ps"]).ok().stdout, &seconds);
        let other = unique_seconds();
        let run = rig.spawn(&["continue", &format!("sleep {other}; true")]);
        wait_until("the command runs", || processes_with(&other) == 1);
        run.signal(Signal::SIGINT);
        run.wait();
        assert_eq!((processes_with(&other), processes_with(&seconds)), (0, 1));
        rig.odek(&["jobs", "stop", &job]).ok();
        assert_eq!((dock.containers(), processes_with(&seconds)), (containers, 0));
        rig.odek(&["session", "delete", id.as_str().unwrap()]).ok();
        assert_eq!(dock.containers(), [""; 0]);
    }
}

#[test]
#[ignore = "needs root, git, docker, podman and a static busybox"]
fn an_approved_push_is_lent_the_agent_and_the_credentials_for_that_command_only() {
    // The engine is given no bridge, so the container has no network to push to. Its `git` shows what it was lent.
    let mut dock = Dock::start("docker", Rig::scripted(crate::background::obedient));
    let (agent, push) = (dock.rig.root.path().join("agent"), "git push https://git.invalid/a.git");
    let _listener = std::os::unix::net::UnixListener::bind(&agent).unwrap();
    dock.rig.set_env("SSH_AUTH_SOCK", &agent);
    dock.rig.write(dock.rig.home.join(".ssh/known_hosts"), "known\n");
    dock.rig.write(
        dock.rig.home.join(".gitconfig"),
        "[credential]\nhelper = \"!f() { echo username=me; echo password=lent-0123456789; }; f\"\n",
    );
    let shows = "test -S \"$SSH_AUTH_SOCK\" && echo agent; cat /etc/ssh/ssh_known_hosts; echo \"$GIT_CONFIG_KEY_0 $ODEK_LENT_0\"";
    dock.rig.write("tools/git", format!("#!/bin/sh\n{shows}\n"));
    dock.outside("chmod +x tools/git").ok();
    dock.rig.configure(json!({"sandbox_volumes": ["tools:/usr/local/bin:ro"], "dangerous": {"allowlist": [push], "classes": {"network_egress": "allow"}}}));
    let lent = dock.run(&["--session"], push);
    assert_has(&lent, "agent\nknown\ncredential.https://git.invalid.helper username=me\npassword=[REDACTED");
    let later = dock.rig.odek(&["continue", "git status"]).ok().stdout;
    assert!(!later.contains("agent") && !later.contains("username"), "{later}");
}
