"""A model that makes one tool call, and then answers with its result."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def serve(tool: str, arguments: dict[str, str]) -> int:
    """Serves on a loopback port until the program ends, and returns the port."""

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
            call = {
                "id": "1",
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(arguments)},
            }
            is_done = last["role"] == "tool"
            message: dict[str, Any] = (
                {"content": last["content"]} if is_done else {"tool_calls": [call]}
            )
            choice = {"message": message, "finish_reason": "stop" if is_done else "tool_calls"}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def settings(host: str, port: int) -> dict[str, str]:
    return {
        "ODEK_BASE_URL": f"http://{host}:{port}/v1",
        "ODEK_MODEL": "mock",
        "ODEK_STREAM": "false",
    }
