"""Measures the time from an update to its model request, and the memory of 200 chats at once.

Usage: telegram.py ODEK
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CHATS = 200
MESSAGES = 1000
# Slow enough for each chat's last answer to have been sent, at Telegram's rates.
PAUSE_SECONDS = 0.05


class Server:
    """The Bot API and the model, on one port."""

    def __init__(self) -> None:
        self.updates: list[dict[str, Any]] = []
        self.arrived = asyncio.Event()
        self.may_answer = asyncio.Event()
        self.released: dict[str, float] = {}
        self.delays: list[float] = []
        self.answers = 0

    def push(self, number: int) -> None:
        user = number % CHATS + 1
        message = {
            "from": {"id": user},
            "chat": {"id": user, "type": "private"},
            "text": f"m{number}",
        }
        self.updates.append({"update_id": number, "message": message})
        self.released[f"m{number}"] = time.perf_counter()
        self.arrived.set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = int((head + "content-length: 0").split("content-length: ")[1].split()[0])
                body = await reader.readexactly(length)
                kind, text = await self.answer(head.split()[1], body, time.perf_counter())
                start = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}"
                writer.write(f"{start}\r\n\r\n{text}".encode())
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            writer.close()

    async def answer(self, path: str, body: bytes, now: float) -> tuple[str, str]:
        given = json.loads(body or b"{}")
        if path.endswith("/completions"):
            said = given["messages"][-1]["content"].split()[-1]
            self.delays.append(now - self.released[said])
            await self.may_answer.wait()
            chunk = {
                "choices": [{"delta": {"content": "An **answer**. " * 40}, "finish_reason": "stop"}]
            }
            return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        result: Any = {"id": 1, "username": "bot", "message_id": 1}
        if path.endswith("/getupdates"):
            self.updates = [it for it in self.updates if it["update_id"] >= given.get("offset", 0)]
            if not self.updates and given["timeout"]:
                self.arrived.clear()
                await self.arrived.wait()
            result = self.updates[:100]
        self.answers += path.endswith("/sendmessage")
        return "application/json", json.dumps({"ok": True, "result": result})


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024


async def latency(server: Server, pid: int) -> None:
    server.may_answer.set()
    for number in range(MESSAGES):
        server.push(number)
        await asyncio.sleep(PAUSE_SECONDS)
    delays = sorted(delay * 1000 for delay in server.delays)
    median, p99 = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
    print(f"{len(delays)} updates to their model requests: {median:.1f} ms, p99 {p99:.1f} ms")
    print(f"afterwards: {megabytes(pid):.1f} MB")


async def crowd(server: Server, pid: int) -> None:
    print(f"idle with a bot: {megabytes(pid):.1f} MB")
    for number in range(CHATS):
        server.push(number)
    peak = 0.0
    while server.answers < CHATS:
        peak = max(peak, megabytes(pid))
        if len(server.delays) == CHATS:
            await asyncio.sleep(0 if server.may_answer.is_set() else 1)
            server.may_answer.set()
        await asyncio.sleep(0.02)
    print(
        f"{CHATS} runs at once: {peak:.1f} MB at most; all asked within {max(server.delays):.2f} s"
    )


def daemon(verb: str, env: dict[str, str]) -> bytes:
    return subprocess.check_output([sys.argv[1], "daemon", verb, "--json"], env=env)


async def main() -> None:
    for measure in (latency, crowd):
        server = Server()
        listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, backlog=4 * CHATS)
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        users = list(range(1, CHATS + 1))
        config = {
            "provider": "mock",
            "model": "mock",
            "providers": {"mock": {"base_url": url, "api_key": "none"}},
            "telegram": {"bot_token": "1:token", "api_url": url, "allowed_users": users},
        }
        with tempfile.TemporaryDirectory() as home:
            Path(home, ".odek").mkdir()
            Path(home, ".odek/config.json").write_text(json.dumps(config))
            env = {"HOME": home, "PATH": os.environ["PATH"]}
            started = await asyncio.to_thread(daemon, "start", env)
            try:
                await asyncio.sleep(2)
                await measure(server, json.loads(started)["pid"])
            finally:
                await asyncio.to_thread(daemon, "stop", env)
        server.arrived.set()
        await asyncio.sleep(PAUSE_SECONDS)
        listener.close()


asyncio.run(main())
