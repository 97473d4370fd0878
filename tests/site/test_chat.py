"""The chat page, in a real browser."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from playwright.sync_api import Browser, Page, expect
from rig import Site, calls, wait_until

HAND_OVER = """([kind, name]) => {
    const files = new DataTransfer();
    files.items.add(new File([`inside ${name}`], name));
    const event = kind === "drop"
        ? new DragEvent(kind, {dataTransfer: files, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: files, bubbles: true});
    document.querySelector("textarea").dispatchEvent(event);
}"""


def say(page: Page, text: str) -> None:
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def last_request(site: Site) -> str:
    return json.dumps(site.model.requests[-1]["messages"])


def test_a_reply_streams_as_markdown_with_its_reasoning_and_calls_folded(
    page: Page, site: Site
) -> None:
    site.write("a.txt", "one\ntwo\n")
    rest = Event()
    patch = calls("patch", path="a.txt", old_string="one\ntwo", new_string="one\nthree")
    table = "\n\n| a | b |\n|-|-:|\n| 1 | 2 |\n\n- x\n  - y\n\n```sh\nls <dir>\n```"
    site.model.replies += [
        [{"reasoning_content": "Pondering"}, calls("shell", command="echo $((6*7))")],
        [patch],
        ["It is **bold**", rest, table],
    ]
    say(page, "Change it")
    expect(page.locator(".markdown strong")).to_have_text("bold")
    expect(page.get_by_text("Pondering")).to_be_hidden()
    expect(page.locator(".diff del")).to_have_text("- two")
    expect(page.locator(".diff ins")).to_have_text("+ three")
    expect(page.locator(".output").first).to_be_hidden()
    page.locator(".call summary").first.click()
    expect(page.locator(".output").first).to_contain_text("42")
    rest.set()
    expect(page.locator("td.right")).to_have_text("2")
    expect(page.locator(".markdown li li")).to_have_text("y")
    expect(page.locator(".code pre")).to_have_text("ls <dir>")
    expect(page.locator(".end")).to_contain_text("mock/swift")


def test_a_run_from_the_terminal_is_watched_and_approved(page: Page, site: Site) -> None:
    draft = site.write("src/draft", "unsaved")
    site.model.replies += [
        [calls("shell", command="rm -rf src")],
        [calls("shell", command="rm -rf src")],
        ["Cleared"],
    ]
    site.odek("run", "--detach", "Clear the sources")
    page.get_by_role("link", name="Clear the sources").click()
    expect(page.locator(".approval pre")).to_have_text("rm -rf src")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".notice", has_text="Denied")).to_be_visible()
    assert draft.exists()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Cleared")).to_be_visible()
    assert not draft.exists()


def test_an_unsaved_run_is_watched_from_the_overview_to_its_end(page: Page, site: Site) -> None:
    rest = Event()
    site.model.replies.append(["Half ", rest, "and half"])
    with ThreadPoolExecutor() as terminal:
        terminal.submit(site.odek, "run", "In passing")
        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name="In passing").click()
        expect(page.locator(".markdown")).to_have_text("Half")
        rest.set()
    expect(page.get_by_text("This session was not saved")).to_be_visible()
    expect(page.locator(".markdown")).to_have_text("Half and half")


def test_the_models_question_is_answered_with_a_click(page: Page, site: Site) -> None:
    site.model.replies.append([calls("clarify", question="Which?", choices=["Tea", "Coffee"])])
    say(page, "Make a drink")
    page.get_by_role("button", name="Coffee").click()
    expect(page.get_by_text("Done.")).to_be_visible()
    assert site.model.requests[-1]["messages"][-1]["content"].endswith("] Coffee")


def test_a_run_is_steered_stopped_and_resumed(page: Page, site: Site) -> None:
    first, never = Event(), Event()
    site.model.replies += [
        ["Looking. ", first, calls("shell", command="true")],
        ["Going on. ", never],
    ]
    say(page, "Begin")
    expect(page.get_by_text("Looking")).to_be_visible()
    say(page, "Use metres")
    expect(page.locator(".queue")).to_have_text("Use metres")
    first.set()
    expect(page.get_by_text("Going on")).to_be_visible()
    assert "Use metres" in last_request(site)
    expect(page.get_by_text("Use metres")).to_have_count(1)
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Done.")).to_be_visible()
    never.set()


def test_files_come_by_button_drop_and_paste_within_their_limits(page: Page, site: Site) -> None:
    picker = page.locator("input[type=file]")
    picker.set_input_files(site.write("huge.txt", "x" * (5 * 2**20 + 1)))
    expect(page.locator(".toast")).to_contain_text("over the limit of 5 MB")
    picker.set_input_files([site.write(f"{name}.txt", "x" * 4 * 2**20) for name in "abc"])
    expect(page.get_by_text("over 10 MB together")).to_be_visible()
    for name in "ab":
        page.get_by_label(f"Remove {name}.txt").click()
    picker.set_input_files(site.write("picked.txt", "inside picked.txt"))
    page.evaluate(HAND_OVER, ["drop", "dropped.txt"])
    page.evaluate(HAND_OVER, ["paste", "pasted.txt"])
    say(page, "Read these")
    expect(page.get_by_text("Done.")).to_be_visible()
    expect(page.locator(".user .chip")).to_have_text(["picked.txt", "dropped.txt", "pasted.txt"])
    assert all(
        f"inside {name}.txt" in last_request(site) for name in ["picked", "dropped", "pasted"]
    )


def test_an_at_sign_completes_files_and_sessions_by_keyboard(page: Page, site: Site) -> None:
    site.write("docs/ferry.md", "It leaves at nine")
    site.api("prompt", {"content": "Harbour plans for Sunday", "wait": True})
    page.get_by_label("Model").select_option("mock/deep")
    for typed, offered in [("@ferr", "docs/ferry.md"), ("@harb", "Harbour plans for Sunday")]:
        page.get_by_label("Message", exact=True).focus()
        page.keyboard.type(typed)
        expect(page.locator(".mentions li")).to_have_text([offered])
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".end")).to_contain_text("mock/deep")
    assert "It leaves at nine" in last_request(site)
    assert "User: Harbour plans" in last_request(site)


def test_a_reload_and_a_lost_connection_in_mid_reply_lose_and_repeat_nothing(
    page: Page, site: Site
) -> None:
    second, third, last = Event(), Event(), Event()
    site.model.replies.append(["één ", second, "two ", third, "three ", last, "four"])
    say(page, "Count")
    reply = page.locator(".markdown")
    expect(reply).to_have_text("één")
    page.get_by_label("Message", exact=True).fill("half a thought")
    page.reload()
    second.set()
    expect(reply).to_have_text("één two")
    expect(page.get_by_label("Message", exact=True)).to_have_value("half a thought")
    site.odek("serve", "--stop")
    expect(page.get_by_text("Connection lost")).to_be_visible()
    third.set()
    site.odek("serve", "--addr", site.addr)
    expect(reply).to_have_text("één two three")
    last.set()
    expect(page.locator(".end")).to_be_visible()
    expect(reply).to_have_text("één two three four")


def test_hostile_text_stays_text_and_fetches_nothing(page: Page, site: Site) -> None:
    bait = f"{site.model.url}/bait"
    markup = f'<img src="{bait}" onerror="window.hit=1"><script>window.hit=1</script>'
    hostile = [
        markup,
        f"![secret]({bait}?data=1) ![own](/api/sessions) [![nested]({bait})]({bait})",
        "[a](javascript:window.hit=1) [b](JaVaScRiPt:alert(1)) [c](data:text/html,x) [d](//host)",
        f'<iframe src="{bait}"></iframe><style>@import "{bait}"</style><base href="{bait}">',
        f"```{markup}\n{markup}\n```\n\n| {markup} |\n|-|\n| {markup} |",
        ">" * 5000 + " deep\n\n" + "- " * 5000 + "\n\n" + "[" * 20_000 + "**a " * 5000,
        "The end",
    ]
    site.model.replies += [
        [{"reasoning_content": markup}, calls("shell", command=f"echo '{markup}'")],
        ["\n\n".join(hostile)],
    ]
    say(page, markup)
    expect(page.get_by_text("The end")).to_be_visible()
    expect(page.locator(".user")).to_have_text(markup)
    expect(page.get_by_role("link", name="Image: secret")).to_be_visible()
    assert page.locator("body :is(img, script, iframe, style, base, [onerror])").count() == 0
    assert page.locator(".markdown a:not([href^='http://'])").count() == 0
    assert page.evaluate("window.hit") is None
    assert not any("bait" in path for path in site.model.fetched)


def choose(page: Page, action: str) -> None:
    page.get_by_label("Session actions").click()
    page.get_by_role("button", name=action, exact=True).click()


def test_a_session_is_found_renamed_exported_forked_and_deleted(page: Page, site: Site) -> None:
    site.model.replies += [["Done."], ["The ferry leaves at nine"], ["It rains"]]
    site.api("prompt", {"content": "Another matter", "wait": True})
    id = site.api("prompt", {"content": "When do we go?", "wait": True})["session_id"]
    site.api("prompt", {"content": "And the weather?", "session_id": id, "wait": True})
    page.get_by_label("Search sessions").fill("ferries")
    expect(page.locator(".sessions .excerpt")).to_contain_text("ferry")
    page.locator(".sessions .list a").click()
    choose(page, "Rename")
    page.get_by_label("Title").fill("The <trip>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("The <trip>")
    with page.expect_download() as saved:
        choose(page, "Export as Markdown")
    assert "It rains" in saved.value.path().read_text()
    page.get_by_label("Fork from here").first.click()
    expect(page.locator(".markdown")).to_have_text(["The ferry leaves at nine"])
    say(page, "And back?")
    expect(page.locator(".markdown")).to_have_text(["The ferry leaves at nine", "Done."])
    assert "ferry" in last_request(site) and "weather" not in last_request(site)
    choose(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".sessions .title")).to_have_text(["The <trip>", "Another matter"])


def test_on_a_phone_sessions_and_pages_are_in_drawers(page: Page, site: Site) -> None:
    site.api("prompt", {"content": "Earlier", "wait": True})
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("button", name="Sessions").click()
    page.get_by_role("link", name="Earlier").click()
    expect(page.get_by_text("Done.")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Pages").click()
    page.get_by_role("link", name="Grants").click()
    expect(page.get_by_text("Nothing is granted")).to_be_in_viewport()
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_a_long_session_opens_at_its_end_and_pages_back(page: Page, site: Site) -> None:
    page.goto(f"{site.base}/#/chat/{site.long_session(400)}")
    expect(page.locator(".end").last).to_be_in_viewport()
    shown = page.locator(".user").count()
    page.get_by_role("button", name="Show earlier messages").click()
    wait_until(lambda: page.locator(".user").count() == 2 * shown)


def test_a_browser_signs_in_with_the_token_and_out_again(browser: Browser, site: Site) -> None:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site.base)
        for token, answer in [
            ("wrong", "That is not the token"),
            (site.token, "What shall we work on?"),
        ]:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(answer)).to_be_visible()
        page.get_by_label("Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
