"""Runs a task with nothing but static `odek` and `odekd` in a root, and the model's host found by DNS.

Usage: empty_root.py FOLDER_OF_PROGRAMS. It makes its own mount and network namespaces.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import model

INSIDE = "--inside"
DEVICES = ["null", "zero", "random", "urandom"]
SET_INTERFACE_FLAGS, UP = 0x8914, 1
HEADER_BYTES, ADDRESS_QUERY = 12, b"\0\1"


def answer_names(server: socket.socket) -> None:
    """Every name is 127.0.0.1."""
    while True:
        query, asker = server.recvfrom(512)
        question = query[HEADER_BYTES : query.index(b"\0", HEADER_BYTES) + 5]
        is_known = question[-4:-2] == ADDRESS_QUERY
        record = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton("127.0.0.1")
        header = query[:2] + struct.pack("!HHHHH", 0x8180, 1, is_known, 0, 0)
        server.sendto(header + question + record * is_known, asker)


def furnish(root: Path, programs: Path) -> None:
    for folder in ["bin", "dev", "etc", "home", "proc", "tmp", "work"]:
        (root / folder).mkdir()
    for name in ["odek", "odekd"]:
        shutil.copy(programs / name, root / "bin")
    (root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    # A desktop's, which would end the search at a module that a static program must not load.
    (root / "etc/nsswitch.conf").write_text("hosts: files mdns4_minimal [UNAVAIL=return] dns\n")
    for name in DEVICES:
        (root / "dev" / name).touch()
    for path in ["proc", *(f"dev/{name}" for name in DEVICES)]:
        subprocess.run(["mount", "--rbind", f"/{path}", root / path], check=True)


def try_in(root: Path) -> None:
    names = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    fcntl.ioctl(names, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_names, args=[names], daemon=True).start()
    port = model.serve("write_file", {"path": "hello.txt", "content": "Hello"})
    environment = {"HOME": "/home", **model.settings("model.test", port)}
    odek = [shutil.which("unshare") or "unshare", f"--root={root}", "--wd=/work", "/bin/odek"]
    try:
        subprocess.run(
            [*odek, "run", "--no-sandbox", "Write hello.txt"],
            env=environment,
            check=True,
            timeout=60,
        )
    finally:
        subprocess.run([*odek, "daemon", "stop"], env=environment, check=False)
    assert (root / "work/hello.txt").read_text() == "Hello"


def main() -> None:
    if sys.argv[1] == INSIDE:
        furnish(Path(sys.argv[3]), Path(sys.argv[2]))
        try_in(Path(sys.argv[3]))
        return
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    # The mounts end with the namespace, before the folder is removed.
    with tempfile.TemporaryDirectory() as root:
        again = [sys.executable, "-B", __file__, INSIDE, sys.argv[1], root]
        subprocess.run(["unshare", *as_root, "--mount", "--net", *again], check=True)


if __name__ == "__main__":
    main()
