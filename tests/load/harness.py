"""A scratch home with a model on loopback that answers at once. The binary is the first argument."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]


class Home:
    def __init__(self, reply: Callable[[], Json] = lambda: {"content": "done"}) -> None:
        self._root = tempfile.TemporaryDirectory()
        self.path, self.work = Path(self._root.name, "home"), Path(self._root.name, "work")
        self.last_request_bytes = 0
        home = self

        class Model(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                home.last_request_bytes = len(self.rfile.read(int(self.headers["content-length"])))
                body = json.dumps(
                    {"choices": [{"message": reply(), "finish_reason": "stop"}]}
                ).encode()
                self.send_response(200)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        for folder in (self.path, self.work):
            folder.mkdir(mode=0o700)
        provider = {"base_url": f"http://127.0.0.1:{self._server.server_port}/v1"}
        config = {"provider": "mock", "model": "mock", "providers": {"mock": provider}}
        (self.path / "config.json").write_text(json.dumps(config))

    def odek(self, *arguments: str) -> str:
        command, env = (
            [os.path.abspath(sys.argv[1]), *arguments],
            {**os.environ, "ODEK_HOME": str(self.path)},
        )
        done = subprocess.run(
            command, cwd=self.work, env=env, input="", capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def timed(self, *arguments: str) -> float:
        """The milliseconds from the client's start to its exit."""
        start = time.perf_counter()
        self.odek(*arguments)
        return (time.perf_counter() - start) * 1000

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.odek("daemon", "stop")
        self._server.shutdown()
        self._root.cleanup()
