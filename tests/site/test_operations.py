"""The other pages, in a real browser."""

import pytest
from playwright.sync_api import Page, expect
from rig import Site, calls, wait_until

WAITING_MEMORY = (
    "---\nid: atom-1\nkind: atom\nsource: outside\nwaits: true\n---\nThe ferry leaves at nine"
)


def visit(page: Page, title: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title, level=1)).to_be_attached()


def test_a_job_is_added_edited_run_switched_off_and_deleted(page: Page, site: Site) -> None:
    visit(page, "Schedules")
    page.get_by_role("button", name="New job").click()
    page.get_by_label("Name", exact=True).fill("Brief")
    page.get_by_role("textbox", name="Task").fill("Say hello")
    page.get_by_label("Cron line").fill("0 25 * * *")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("the hour is 25")
    page.get_by_label("Cron line").fill("0 7 1 1 *")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Cron line").fill("30 8 1 1 *")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_role("textbox", name="Task").fill("Say good morning")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".row")).to_contain_text("30 8 1 1 *")
    [job] = site.odek("schedule", "list")
    assert (job["task"], job["next_run"][10:]) == ("Say good morning", "T08:30:00+09:00")
    for action, shown in [("Run now", "Done."), ("History", "ok")]:
        page.get_by_label("More for Brief").click()
        page.get_by_role("button", name=action).click()
        expect(page.get_by_role("dialog")).to_contain_text(shown)
        page.keyboard.press("Escape")
    page.get_by_role("switch").click()
    expect(page.locator(".row")).not_to_contain_text("next")
    page.get_by_label("More for Brief").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_a_tool_that_is_switched_off_is_not_offered_on_any_surface(page: Page, site: Site) -> None:
    visit(page, "Tools")
    page.get_by_role("switch", name="shell").click()
    expect(page.get_by_role("switch", name="bg_start")).to_be_disabled()
    site.odek("run", "Hello")
    offered = [tool["function"]["name"] for tool in site.model.requests[0]["tools"]]
    assert "shell" not in offered and "patch" in offered


def test_an_approval_for_good_on_the_overview_is_a_grant_that_can_be_revoked(
    page: Page, site: Site
) -> None:
    site.model.replies.append([calls("shell", command="git --version", network=True)])
    site.api("prompt", {"content": "Go online"})
    visit(page, "Overview")
    page.get_by_text("Allow more than this once").click()
    page.get_by_role("button", name="Always").click()
    expect(page.get_by_text("Nothing is running")).to_be_visible()
    visit(page, "Grants")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Nothing is granted")).to_be_visible()
    visit(page, "Audit")
    expect(page.locator(".row").first).to_contain_text("revoked")


def test_what_waits_for_review_is_read_and_let_in(page: Page, site: Site) -> None:
    site.write(".odek/skills/deploy/SKILL.md", "Ship it <b>carefully</b>")
    visit(page, "Skills")
    page.get_by_role("button", name="Review").click()
    expect(page.get_by_role("dialog")).to_contain_text("Ship it <b>carefully</b>")
    page.get_by_role("button", name="Let it in").click()
    expect(page.get_by_role("switch", name="deploy")).to_be_checked()
    site.write(site.home / ".odek/memory/entries/atom-1.md", WAITING_MEMORY)
    visit(page, "Memory")
    page.get_by_role("button", name="Let it in").click()
    wait_until(lambda: [entry["waits"] for entry in site.api("memory")] == [False])


def test_documents_are_added_and_searched(page: Page, site: Site) -> None:
    notes = site.write("notes/heating.md", "Bleed the radiator in autumn.").parent
    visit(page, "Knowledge")
    page.get_by_role("button", name="Add").click()
    page.get_by_label("File or folder").fill(str(notes))
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_contain_text("1 document")
    page.get_by_label("Search your documents").fill("radiators")
    expect(page.get_by_text("Bleed the radiator")).to_be_visible()


def test_a_loop_is_started_paused_and_removed(page: Page, site: Site) -> None:
    visit(page, "Loops")
    page.get_by_role("button", name="New loop").click()
    for label, text in [("Name", "release"), ("Goal", "It is built"), ("Check", "test -e app.tar")]:
        page.get_by_role("textbox", name=label).fill(text)
    page.get_by_label("Do no work").check()
    page.get_by_role("button", name="Start").click()
    for action, status in [("Pause", "paused"), ("Go on", "running"), ("Pause", "paused")]:
        page.get_by_role("button", name=action).click()
        expect(page.locator(".row .badge")).to_have_text(status)
    assert [loop["kind"] for loop in site.api("loops")] == ["watch"]
    page.get_by_label("More for release").click()
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No loops yet")).to_be_visible()


def test_a_run_has_a_timeline_and_shows_in_the_charts(page: Page, site: Site) -> None:
    site.model.replies.append([calls("shell", command="echo first")])
    id = site.api("prompt", {"content": "One", "wait": True})["session_id"]
    site.api("prompt", {"content": "Two", "session_id": id, "wait": True})
    page.goto(f"{site.base}/#/chat/{id}")
    page.get_by_label("Timeline of this run").first.click()
    expect(page.locator(".span", has_text="echo first")).to_be_visible()
    page.get_by_label("Run", exact=True).select_option(index=1)
    expect(page.locator(".span", has_text="echo first")).to_have_count(0)
    visit(page, "Usage")
    expect(page.locator(".stat strong")).to_have_text(["3", "7.7K", "–", "75%"])
    expect(page.locator(".legend").first).to_contain_text("Cached 5.4K")
    page.locator(".bars").first.press("ArrowLeft")
    expect(page.locator(".legend").first).to_contain_text("Cached 0")


@pytest.mark.parametrize("width", [1280, 360])
def test_every_page_of_an_empty_home_loads_and_fits(page: Page, site: Site, width: int) -> None:
    links = page.locator("nav a").evaluate_all("links => links.map((link) => link.href)")
    page.set_viewport_size({"width": width, "height": 740})
    for link in links:
        page.goto(link)
        expect(page.locator("nav a[aria-current]")).to_have_js_property("href", link)
        expect(page.locator(".view:not([aria-busy]) h1")).to_be_attached()
        assert page.locator(".view").evaluate("view => view.scrollWidth <= view.clientWidth"), link
