"""Installs odek each way that users do, and has an ordinary user run a task with it, outside the checkout.

Usage, as root: installed.py FOLDER_OF_RELEASE [--cargo]. With --cargo it also tries `cargo install --git`,
which builds the last commit anew. Nothing is installed outside a scratch folder.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import model

CHECKOUT = Path(__file__).resolve().parents[2]
NOBODY = 65534
PORT = model.serve("shell", {"command": "echo Hello >hello.txt; cat hello.txt"})


def as_user(home: Path, *command: str | Path) -> str:
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", **model.settings("127.0.0.1", PORT)}
    return subprocess.check_output(
        command,
        cwd=home / "work",
        env=environment,
        stdin=subprocess.DEVNULL,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        text=True,
    )


def new_home(path: Path) -> Path:
    for folder in [path, path / "work"]:
        folder.mkdir()
        os.chown(folder, NOBODY, NOBODY)
    return path


def run_task(home: Path, odek: Path) -> None:
    try:
        assert "Hello" in as_user(home, odek, "run", "Write hello.txt")
    finally:
        as_user(home, odek, "daemon", "stop")
    assert (home / "work/hello.txt").read_text() == "Hello\n"
    print(f"{home.name}: the task ran")


def from_tarball(release: Path, scratch: Path) -> None:
    home, (tarball,) = new_home(scratch / "tarball"), release.glob("*.tar.gz")
    subprocess.run(["tar", "xzf", tarball, "--directory", home], check=True)
    (unpacked,) = home.glob("odek-*")
    as_user(home, unpacked / "bin/odek", "install")
    odek = home / ".local/bin/odek"
    run_task(home, odek)
    as_user(home, odek, "check")
    as_user(home, odek, "uninstall", "--yes")
    assert not odek.exists() and (home / ".odek").exists()


def from_package(release: Path, scratch: Path) -> None:
    root, (package,) = scratch / "root", release.glob("*.deb")
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = [
        "dpkg",
        f"--root={root}",
        f"--log={scratch}/dpkg.log",
        "--force-depends,script-chrootless",
    ]
    subprocess.run([*dpkg, "--install", str(package)], check=True)
    for path in ["share/man/man1/odek-run.1.gz", "share/bash-completion/completions/odek"]:
        assert (root / "usr" / path).is_file(), path
    assert (
        "ExecStart=/usr/bin/odekd\n" in (root / "usr/lib/systemd/system/odekd@.service").read_text()
    )
    run_task(new_home(scratch / "package"), root / "usr/bin/odek")
    subprocess.run([*dpkg, "--purge", "odek"], check=True)


def from_cargo(scratch: Path) -> None:
    install = [
        "cargo",
        "install",
        "--locked",
        "--git",
        CHECKOUT.as_uri(),
        "--root",
        str(scratch / "built"),
        "odek",
    ]
    subprocess.run(install, cwd=scratch, check=True)
    run_task(new_home(scratch / "cargo"), scratch / "built/bin/odek")


def main() -> None:
    release = Path(sys.argv[1]).resolve()
    subprocess.run(["sha256sum", "--check", "checksums.txt"], cwd=release, check=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        scratch.chmod(0o755)
        from_tarball(release, scratch)
        from_package(release, scratch)
        if "--cargo" in sys.argv[2:]:
            from_cargo(scratch)


if __name__ == "__main__":
    main()
