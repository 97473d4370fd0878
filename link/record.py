"""Writes the linker scripts beside it, from the functions that an everyday task runs.

Usage, as root on x86-64: record.py FOLDER, where FOLDER has release builds with their symbols.
A script that is out of date only costs memory.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from re import compile as pattern

PROGRAMS = ("odek", "odekd")
TASK = "odek run one && odek run --session two && odek continue three && sleep 2; odek daemon stop"
CALLS = [("shell", {"command": command}) for command in ("cat a.txt", "ls -l | sort && echo x > b")]
# What the kernel maps at a time. Leaving out a function that runs costs up to this much.
WINDOW = 64 << 10
TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
FOLLOW_CHILDREN, ALL_CHILDREN, INSTRUCTION_POINTER = 0x1E, 0x40000000, 128
HASH = pattern(r"17h[0-9a-f]{16}E.*|\.\d+$")
COPY = pattern(r"\.\d+$")

libc = ctypes.CDLL(None)
libc.ptrace.restype = ctypes.c_long
libc.ptrace.argtypes = [ctypes.c_long] * 4


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        step = [message["role"] for message in reversed(messages)].index("user") // 2
        calls = [
            {"index": 0, "id": f"c{step}", "function": {"name": name, "arguments": json.dumps(it)}}
            for name, it in CALLS[step : step + 1]
        ]
        choice = {"delta": {"content": "Words.", "tool_calls": calls}, "finish_reason": "stop"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": 2000, "completion_tokens": 5}}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


class Program:
    """A copy with a breakpoint at the start of each function."""

    def __init__(self, source: Path, copy: Path) -> None:
        self.code = source.read_bytes()
        table = subprocess.check_output(["objdump", "-h", source], text=True).splitlines()
        text = next(line.split() for line in table if " .text " in line)
        self.shift = int(text[3], 16) - int(text[5], 16)
        rows = subprocess.check_output(["nm", "-S", source], text=True).splitlines()
        self.functions = {
            int(row[0], 16): (row[3], int(row[1], 16))
            for row in map(str.split, rows)
            if len(row) == 4 and row[2] in "tT"
        }
        self.ran: set[int] = set()
        marked = bytearray(self.code)
        for address in self.functions:
            marked[address - self.shift] = 0xCC
        copy.write_bytes(marked)
        copy.chmod(0o755)

    def script(self) -> str:
        sizes: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        for address, (name, size) in self.functions.items():
            sizes[HASH.sub("", name)][address not in self.ran] += size
        # Only its hash tells one instance of a generic from another. Once that has changed, the prefixes still match.
        ran = {self.functions[address][0] for address in self.ran}
        exact = {COPY.sub("", name) for name in ran if sizes[HASH.sub("", name)][1]}
        alone = [name for name, (hot, cold) in sorted(sizes.items()) if hot and not cold]
        lines = [f"*(.text.{name}*)" for name in sorted(exact)] + [
            f"*(.text.{name}17h*)" for name in alone if name.startswith("_ZN")
        ]
        lines += [f"*(.text*.{prefix}*)" for prefix in prefixes(sorted(sizes.items()), 0)]
        head = "/* Written by record.py. */\nSECTIONS { .text.hot : {\n"
        return head + "\n".join(lines) + "\n} } INSERT BEFORE .text;\n"


def prefixes(names: list[tuple[str, list[int]]], length: int) -> list[str]:
    """The shortest starts of names that cover what ran and little else."""
    hot, cold = (sum(sizes[side] for _, sizes in names) for side in (0, 1))
    if not hot or (len(names) == 1 and cold > WINDOW):
        return []
    if len(names) == 1 or cold <= max(hot // 16, 128):
        return [os.path.commonprefix([name for name, _ in names])]
    groups = defaultdict(list)
    for name, sizes in names:
        groups[name[: length + 1]].append((name, sizes))
    return [found for group in groups.values() for found in prefixes(group, length + 1)]


def pass_breakpoint(thread: int, programs: dict[str, Program]) -> None:
    program = programs[os.readlink(f"/proc/{thread}/exe").rsplit("/", 1)[1]]
    base = int(Path(f"/proc/{thread}/maps").read_text().split("-")[0], 16)
    address = libc.ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
    program.ran.add(address - base)
    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
        memory.seek(address)
        memory.write(bytes([program.code[address - base - program.shift]]))
    libc.ptrace(POKE_USER, thread, INSTRUCTION_POINTER, address)


def trace(folder: Path, programs: dict[str, Program]) -> None:
    env = {"HOME": str(folder), "PATH": f"{folder}:/usr/bin:/bin"}
    if not (shell := os.fork()):
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.chdir(folder / "work")
        os.execve("/bin/sh", ["sh", "-c", f"exec </dev/null; {TASK}"], env)
    os.waitpid(shell, 0)
    libc.ptrace(SET_OPTIONS, shell, 0, FOLLOW_CHILDREN)
    libc.ptrace(CONTINUE, shell, 0, 0)
    while (event := os.waitpid(-1, ALL_CHILDREN))[0] != shell or os.WIFSTOPPED(event[1]):
        thread, status = event
        if os.WIFSTOPPED(status):
            if status >> 8 == signal.SIGTRAP:
                pass_breakpoint(thread, programs)
            is_ours = os.WSTOPSIG(status) in (signal.SIGTRAP, signal.SIGSTOP)
            libc.ptrace(CONTINUE, thread, 0, 0 if is_ours else os.WSTOPSIG(status))


def main(folder: Path) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "a-key-0123456789"}
    for name in (".odek", "work"):
        (folder / name).mkdir()
    config = {"provider": "mock", "model": "mock", "providers": {"mock": provider}}
    (folder / ".odek/config.json").write_text(json.dumps(config))
    (folder / "work/a.txt").write_text("a line\n" * 300)
    programs = {name: Program(Path(sys.argv[1], name), folder / name) for name in PROGRAMS}
    trace(folder, programs)
    for name, program in programs.items():
        Path(__file__).with_name(f"{name}.ld").write_text(program.script())
        size = sum(program.functions[address][1] for address in program.ran)
        print(f"{name}: {len(program.ran)} functions ran, with {size >> 10} KiB of code")


with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
    main(Path(scratch))
