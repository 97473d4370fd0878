"""Photographs every page of a home with made-up content. Usage: screenshots.py ODEK FOLDER"""

import hashlib
import hmac
import json
import sys
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Page
from rig import Site, calls, chromium, serving, wait_until

SCREENS = {"desktop": (1280, 800), "phone": (390, 800)}
SECRET = "a-secret-for-the-pictures"
PRICES = {"input_cost_per_million_usd": 3, "output_cost_per_million_usd": 15}
BEFORE = "def delay(attempt):\n    return 2 * attempt\n"
AFTER = "def delay(attempt):\n    return min(2**attempt, 60)\n"
ANSWER = """The delay grew **linearly**, so clients came back too soon. `delay` now doubles, up to a minute:

| Attempt | Before | Now |
|-|-:|-:|
| 3 | 6 s | 8 s |
| 6 | 12 s | 60 s |"""


def converse(site: Site) -> tuple[str, str]:
    """Returns a session that has ended, and one that waits for an approval."""
    site.write("src/retry.py", BEFORE)
    site.model.replies += [
        [calls("memory", action="add", target="user", content="Deploys on Fridays")],
        ["Noted."],
    ]
    for task in ["Remember that I deploy on Fridays", "Draft the release notes for 2.1"]:
        site.odek("run", "--session", task)
    site.model.replies += [
        [
            {"reasoning_content": "The backoff is the first suspect."},
            calls("shell", command="grep -rn delay src"),
        ],
        [calls("patch", path="src/retry.py", old_string=BEFORE, new_string=AFTER)],
        [ANSWER],
        [calls("bg_start", command="sleep 600")],
        ["I will start from a clean tree.", calls("shell", command="rm -rf src")],
    ]
    ended = site.api(
        "prompt", {"content": "Why do retries flood the server? Fix it.", "wait": True}
    )
    asking = site.api("prompt", {"content": "Regenerate the sources"})
    wait_until(lambda: site.api("approvals"))
    return ended["session_id"], asking["session_id"]


def furnish(site: Site) -> None:
    site.odek("profile", "init", "coach")
    site.odek(
        "schedule",
        "add",
        "--cron",
        "0 7 * * 1-5",
        "--name",
        "Morning brief",
        "--allow",
        "git fetch",
        "--network",
        "Brief me",
    )
    site.odek(
        "schedule",
        "add",
        "--on",
        "github:pull_request",
        "--name",
        "Review pull requests",
        "Review it",
    )
    body = json.dumps({"action": "opened", "repository": {"full_name": "acme/shop"}}).encode()
    headers = {
        "x-github-event": "pull_request",
        "x-hub-signature-256": hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest(),
    }
    urllib.request.urlopen(urllib.request.Request(f"{site.base}/webhook/github", body, headers))
    wait_until(lambda: site.model.requests)
    site.odek(
        "loop",
        "start",
        "release",
        "--watch",
        "--check",
        "test -e app.tar",
        "--goal",
        "app.tar is built",
    )
    site.write(site.home / ".odek/skills/docker-build/SKILL.md", "Build and shrink Docker images")
    site.write(".odek/skills/deploy/SKILL.md", "Ship a release to staging")
    site.odek("knowledge", "add", str(site.write("notes/heating.md", "Bleed the radiator.").parent))
    for ago in range(1, 30):
        at, tokens = datetime.now(UTC) - timedelta(days=ago), 9000 * (ago * 7 % 11 + 1)
        usage = {
            "input": tokens,
            "output": tokens // 9,
            "cache_read": tokens * (5 + ago % 4) // 10,
            "cache_write": 0,
        }
        spend = {
            "provider": "mock",
            "model": ["swift", "deep"][ago % 2],
            "usage": usage,
            "cost_usd": tokens / 4e5,
        }
        charge = {"at": at.isoformat(), "profile": "", "unattended": False, "spend": spend}
        site.write(site.home / f".odek/usage/{at.date()}.v1.jsonl", json.dumps(charge) + "\n")


def photograph(page: Page, site: Site, places: dict[str, str], pattern: str) -> None:
    page.goto(site.base)
    page.screenshot(path=pattern.format("sign-in"))
    page.goto(site.url)
    page.wait_for_selector("nav a", state="attached")
    links = page.locator("nav a").evaluate_all("links => links.map((link) => link.hash.slice(2))")
    for name, place in {**{link: link for link in links}, **places}.items():
        page.goto(f"{site.base}/#/{place}")
        page.wait_for_selector(".view:not([aria-busy]) h1", state="attached")
        if name == "new-job":
            page.get_by_role("button", name="New job").click()
        # For what a page fills in after it is shown.
        page.wait_for_timeout(400)
        page.screenshot(path=pattern.format(name))


def main(binary: str, folder: Path) -> None:
    web = {"webhooks": {"github": {"secret": SECRET}}}
    with serving(binary, web=web, limits=PRICES) as site, chromium() as browser:
        furnish(site)
        ended, asking = converse(site)
        places = {
            "session": f"chat/{ended}",
            "approval": f"chat/{asking}",
            "timeline": f"timeline/{ended}",
            "new-job": "schedules",
        }
        for screen, (width, height) in SCREENS.items():
            for scheme in ("light", "dark"):
                with browser.new_context(
                    viewport={"width": width, "height": height},
                    color_scheme=scheme,
                    has_touch=screen == "phone",
                ) as context:
                    photograph(
                        context.new_page(), site, places, f"{folder}/{screen}-{scheme}-{{}}.png"
                    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
