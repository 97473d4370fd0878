"""Measures search over 100,000 passages, and what 1,000 skills add to a run. Usage: recall.py ODEK"""

import itertools
import json
import random
import statistics
import tempfile
from pathlib import Path

from harness import Home

PASSAGES_A_FILE = 100
QUERIES = 500


def vocabulary(chance: random.Random) -> tuple[list[str], list[float]]:
    """Words whose frequencies fall as those of a language do."""
    words = ["".join(chance.choices("bcdfghklmnprtvz" + "aeiou" * 3, k=7)) for _ in range(50_000)]
    return words, list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))


def search(files: int) -> dict[str, float]:
    chance = random.Random(files)
    words, weights = vocabulary(chance)

    def text(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    with Home() as home, tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            Path(folder, f"{number}.md").write_text(
                "\n\n".join(text(70) for _ in range(PASSAGES_A_FILE))
            )
        added = home.timed("knowledge", "add", folder)
        times = [
            home.timed("knowledge", "search", text(chance.randint(1, 8))) for _ in range(QUERIES)
        ]
        return {
            "passages": files * PASSAGES_A_FILE,
            "add_s": added / 1000,
            "reindex_ms": home.timed("knowledge", "reindex"),
            "median_ms": statistics.median(times),
            "p99_ms": statistics.quantiles(times, n=100)[98],
        }


def skills(count: int) -> dict[str, float]:
    chance = random.Random(count)
    words, weights = vocabulary(chance)
    with Home() as bare, Home() as home:
        for number in range(count):
            about = " ".join(chance.choices(words, cum_weights=weights, k=15))
            path = home.path / f"skills/skill-{number}/SKILL.md"
            path.parent.mkdir(parents=True)
            path.write_text(
                f"---\ndescription: {about}\nodek:\n  trigger:\n    topic: t{number}x\n---\nSteps."
            )
        task = " ".join(chance.choices(words, cum_weights=weights, k=20))
        pairs = [(bare.timed("run", task), home.timed("run", task)) for _ in range(300)]
        without, with_skills = (statistics.median(times) for times in zip(*pairs))
        return {
            "skills": count,
            "added_ms": with_skills - without,
            "request_bytes": home.last_request_bytes,
        }


if __name__ == "__main__":
    for figures in (search(100), search(1000), skills(20), skills(1000), skills(10_000)):
        print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
