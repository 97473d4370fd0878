"""Usage: ODEK=target/debug/odek pytest tests/site"""

import os
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect
from rig import KEY, Site, chromium, serving

expect.set_options(timeout=30_000)


@pytest.fixture
def site() -> Iterator[Site]:
    with serving(os.environ["ODEK"]) as served:
        yield served


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser: Browser, site: Site) -> Iterator[Page]:
    """Signed in. The test fails if a script throws, breaks the policy or asks another host."""
    faults: list[str] = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "console",
            lambda line: faults.append(line.text) if "Security Policy" in line.text else None,
        )
        page.on(
            "request",
            lambda sent: None if sent.url.startswith(site.base) else faults.append(sent.url),
        )
        page.goto(site.url)
        expect(page.get_by_label("Message", exact=True)).to_be_visible()
        yield page
        assert KEY not in page.content()
    assert faults == []
