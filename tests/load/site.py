"""Measures the web UI's first load, a long session and 500 viewers of one run. Usage: site.py ODEK

It needs Chromium, and Playwright from .ci/requirements.txt. The exit code is 1 if a target is missed.
"""

import selectors
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from multiprocessing import get_context
from multiprocessing.synchronize import Event as Signal
from pathlib import Path
from threading import Event

sys.path.insert(0, str(Path(__file__).parent.parent / "site"))

from playwright.sync_api import Browser
from rig import Site, calls, chromium, serving

MESSAGES, VIEWERS, ROUNDS = 5000, 500, 5
STEPS, PIECES, PIECE_SECONDS = 20, 50, 0.002
TRANSFERRED = """() => ["navigation", "resource"].flatMap((kind) => performance.getEntriesByType(kind))
    .reduce((sum, entry) => sum + entry.transferSize, 0)"""
OPEN = """async (id) => {
    const [began, frame] = [performance.now(), () => new Promise(requestAnimationFrame)];
    location.hash = `#/chat/${id}`;
    while (!document.querySelector(".end")) await frame();
    await frame();
    return performance.now() - began;
}"""


def first_load(site: Site, browser: Browser) -> bool:
    page = browser.new_page()
    page.goto(site.url, wait_until="networkidle")
    kilobytes = page.evaluate(TRANSFERRED) / 1000
    page.close()
    print(f"first load: {kilobytes:.0f} KB, headers and API calls included (target 150)")
    return bool(kilobytes < 150)


def long_session(site: Site, browser: Browser) -> bool:
    id, times = site.long_session(MESSAGES), []
    for _ in range(ROUNDS):
        page = browser.new_page()
        page.goto(site.url, wait_until="networkidle")
        times.append(page.evaluate(OPEN, id))
        page.close()
    median = statistics.median(times)
    print(
        f"{MESSAGES} messages, from click to paint: median {median:.0f} ms, worst {max(times):.0f} ms (target 300)"
    )
    return bool(median < 300)


def step(go: Event, number: int) -> Iterator[str | dict[str, object] | Event]:
    yield go
    for _ in range(PIECES):
        time.sleep(PIECE_SECONDS)
        yield "word "
    if number < STEPS:
        yield calls("glob", pattern=f"*.{number}")


def watch(addr: str, request: bytes, viewers: int, ready: Signal) -> None:
    """In a process of its own. Every viewer must see the run's end."""
    host, port = addr.rsplit(":", 1)
    streams = selectors.DefaultSelector()
    for _ in range(viewers):
        stream = socket.create_connection((host, int(port)))
        stream.sendall(request)
        assert b" 200 " in stream.recv(1 << 16)
        streams.register(stream, selectors.EVENT_READ, (stream, bytearray()))
    ready.set()
    while streams.get_map():
        for key, _ in streams.select():
            stream, tail = key.data
            piece = stream.recv(1 << 16)
            tail[:] = tail[-500:] + piece
            if not piece:
                assert b'"type":"end"' in tail
                streams.unregister(stream)


def run_seconds(site: Site, viewers: int) -> float:
    go, processes = Event(), get_context("spawn")
    site.model.replies += [step(go, number) for number in range(1, STEPS + 1)]
    run, ready = site.api("prompt", {"content": "Work"}), processes.Event()
    request = f"GET /api/runs/{run['run_id']}/events HTTP/1.0\r\nHost: {site.addr}\r\n"
    request += f"Authorization: Bearer {site.token}\r\n\r\n"
    watcher = processes.Process(target=watch, args=(site.addr, request.encode(), viewers, ready))
    watcher.start()
    assert ready.wait(60)
    began = time.time()
    go.set()
    watcher.join()
    assert watcher.exitcode == 0
    end = site.api(f"sessions/{run['session_id']}/messages")["items"][-1]
    assert (end["status"], end["steps"]) == ("ok", STEPS)
    return datetime.fromisoformat(end["at"]).timestamp() - began


def many_viewers(site: Site) -> bool:
    pairs = [(run_seconds(site, 1), run_seconds(site, VIEWERS)) for _ in range(ROUNDS)]
    alone, watched = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"a run of {STEPS} steps: {alone:.3f} s with 1 viewer, {watched:.3f} s with {VIEWERS} ({watched / alone - 1:+.1%}; target +5%)"
    )
    return bool(watched < alone * 1.05)


if __name__ == "__main__":
    with serving(sys.argv[1], web={"requests_per_minute": 10**6}) as served:
        with chromium() as started:
            met = [first_load(served, started), long_session(served, started)]
        sys.exit(not all([*met, many_viewers(served)]))
