"""Times verify, trace and fork on long sessions, and the undo checkpoint on large trees. Usage: journal.py ODEK"""

import json
import statistics
from collections.abc import Iterator

from harness import Home, Json

RUNS = 21


def call(number: int, tool: str, arguments: Json) -> Json:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call{number}", "type": "function", "function": function}]}


def median(home: Home, *arguments: str) -> float:
    return statistics.median(home.timed(*arguments) for _ in range(RUNS))


def timed_fork(home: Home, saved: str, step: int) -> float:
    # The last fork is indexed after its command has returned, and a listing waits for that.
    home.odek("session", "list", "--limit", "1")
    return home.timed("session", "fork", saved, "--at", str(step))


def session(steps: int) -> None:
    replies = (call(step, "shell", {"command": f"echo step {step}"}) for step in range(steps - 1))
    with Home(lambda: next(replies, {"content": "done"})) as home:
        config = home.path / "config.json"
        config.write_text(
            json.dumps({**json.loads(config.read_text()), "llm": {"context_window": 10**7}})
        )
        ran = home.odek("run", "--session", "--json", "--no-stream", "--max-iter", str(steps), "go")
        saved = json.loads(ran)["session_id"]
        floor = median(home, "session", "list", "--limit", "1")
        verify, trace = median(home, "verify", saved), median(home, "trace", saved)
        fork = statistics.median(timed_fork(home, saved, steps // 2) for _ in range(RUNS))
        print(
            f"{steps} steps: verify {verify:.1f}, trace {trace:.1f}, fork {fork:.1f}; a bare command {floor:.1f} ms"
        )


def turns() -> Iterator[Json]:
    while True:
        yield call(0, "shell", {"command": "date +%N > changed"})
        yield {"content": "done"}


def checkpoint(files: int) -> None:
    replies = turns()
    with Home(lambda: next(replies)) as home:
        for number in range(files):
            path = (
                home.work / f"part{number // 1000}" / f"folder{number // 20}" / f"file{number}.txt"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"line of file {number}\n" * 200)
        run = ("run", "--no-stream", "go")
        first, on, undo = home.timed(*run), median(home, *run), median(home, "undo", "--dry-run")
        config = home.path / "config.json"
        config.write_text(
            json.dumps({**json.loads(config.read_text()), "undo": {"enabled": False}})
        )
        added = on - median(home, *run)
        print(
            f"{files} files: first turn {first:.0f}, both scans of a later one {added:.1f}, preview {undo:.1f} ms"
        )


for length in (10, 1_000, 3_000):
    session(length)
for size in (1_000, 10_000, 90_000):
    checkpoint(size)
