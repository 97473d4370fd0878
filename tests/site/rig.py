"""A scratch home whose daemon serves the site, and a model that says what a test has scripted."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

KEY = "sk-canary-0123456789abcdef"
PATIENCE = 60
USAGE = {
    "prompt_tokens": 2400,
    "completion_tokens": 180,
    "prompt_tokens_details": {"cached_tokens": 1800},
}

# Each piece is text, a whole delta, or an event to wait for.
Reply = Iterable[str | dict[str, Any] | threading.Event]


def calls(tool: str, **arguments: object) -> dict[str, Any]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"c{time.time_ns()}", "function": function}]}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Model(ThreadingHTTPServer):
    """Gives the replies in order, and then "Done."."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Answering)
        self.replies: list[Reply] = []
        self.requests: list[Any] = []
        self.fetched: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Answering(BaseHTTPRequestHandler):
    server: Model
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.server.fetched.append(self.path)
        self.begin("application/json")
        self.wfile.write(json.dumps({"data": [{"id": "swift"}, {"id": "deep"}]}).encode())

    def do_POST(self) -> None:
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        self.begin("text/event-stream")
        for piece in self.server.replies.pop(0) if self.server.replies else ["Done."]:
            if isinstance(piece, threading.Event):
                piece.wait(PATIENCE)
            else:
                self.chunk({"delta": {"content": piece} if isinstance(piece, str) else piece})
        self.chunk({"delta": {}, "finish_reason": "stop"}, usage=USAGE)

    def begin(self, media_type: str) -> None:
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.end_headers()

    def chunk(self, choice: object, **more: object) -> None:
        try:
            self.wfile.write(f"data: {json.dumps({'choices': [choice], **more})}\n\n".encode())
        except ConnectionError:
            self.close_connection = True

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Site:
    def __init__(self, binary: str, home: Path, settings: dict[str, Any]) -> None:
        self.binary, self.home, self.model = str(Path(binary).resolve()), home, Model()
        self.workspace = home / "odek/default"
        self.workspace.mkdir(parents=True)
        provider = {"base_url": f"{self.model.url}/v1", "api_key": KEY}
        config = {"provider": "mock", "model": "swift", "providers": {"mock": provider}, **settings}
        self.write(home / ".odek/config.json", json.dumps(config))
        opened = self.odek("serve", "--addr", "127.0.0.1:0")
        self.url, self.token, self.addr = opened["url"], opened["token"], opened["addr"]
        self.base = f"http://{self.addr}"

    def write(self, path: str | Path, text: str) -> Path:
        file = self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def odek(self, *arguments: str) -> Any:
        env = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        command = [self.binary, *arguments, "--json"]
        return json.loads(
            subprocess.check_output(command, env=env, cwd=self.workspace, stdin=subprocess.DEVNULL)
        )

    def api(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.base}/api/{path}", data, {"authorization": f"Bearer {self.token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def long_session(self, messages: int) -> str:
        """Repeats a real turn's records in its journal."""
        self.model.replies.append(
            ["An answer with **bold** text and a list:\n\n- one\n- `two`\n\n" * 4]
        )
        id = str(self.api("prompt", {"content": "A question", "wait": True})["session_id"])
        journal = self.home / f".odek/sessions/{id}.journal"
        entries = [json.loads(line[9:]) for line in journal.read_text().splitlines()[1:]]
        turn = [entry for entry in entries if not {"session", "epoch"} & entry["record"].keys()]
        with journal.open("a") as file:
            for seq, entry in enumerate(turn * (messages // 2 - 1), len(entries) + 1):
                line = json.dumps({**entry, "seq": seq})
                file.write(f"{zlib.crc32(line.encode()):08x} {line}\n")
        return id


@contextmanager
def serving(binary: str, **settings: object) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="odek-") as home:
        site = Site(binary, Path(home).resolve(), settings)
        try:
            yield site
        finally:
            site.odek("daemon", "stop")
            site.model.shutdown()


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )
