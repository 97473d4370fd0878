"""The HTTP API against other people's programs."""

import os
from collections.abc import Iterator
from threading import Event
from typing import Any

import openai
import pytest
import schemathesis
from hypothesis import HealthCheck, settings
from rig import Site, serving
from schemathesis.checks import not_a_server_error

NO_LIMITS = {"requests_per_minute": 10**6, "prompts_per_minute": 10**6}
# Made-up values of these would be commands to run, folders to read or hosts to call.
EFFECTS = ["exec", "dir", "deliver", "provider", "paths", "check", "root"]


def client(site: Site, key: str = "") -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{site.base}/v1", api_key=key or site.token)


def test_the_openai_client_streams_a_reply(site: Site) -> None:
    rest = Event()
    site.model.replies.append(["Hello ", rest, "there"])
    stream = client(site).chat.completions.create(
        model="odek",
        messages=[{"role": "user", "content": "Hi"}],
        stream=True,
        stream_options={"include_usage": True},
    )
    text, chunks = "", []
    for chunk in stream:
        chunks.append(chunk)
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
        if text and not rest.is_set():
            assert "there" not in text
            rest.set()
    assert (text, chunks[-2].choices[0].finish_reason) == ("Hello there", "stop")
    assert chunks[-1].usage and chunks[-1].usage.total_tokens == 2580


def test_a_profile_is_a_model_and_gets_the_clients_history(site: Site) -> None:
    site.odek("profile", "init", "coach")
    site.write(site.home / ".odek/profiles/coach/SOUL.md", "You coach rowers.")
    assert [model.id for model in client(site).models.list()] == ["odek", "coach"]
    history: Any = [
        {"role": "user", "content": "I row on Mondays"},
        {"role": "assistant", "content": "Noted"},
        {"role": "user", "content": [{"type": "text", "text": "When?"}]},
    ]
    answer = client(site).chat.completions.create(model="coach", messages=history)
    assert answer.choices[0].message.content == "Done."
    assert all(
        part in str(site.model.requests[0]) for part in ["You coach rowers", "Mondays", "When?"]
    )
    with pytest.raises(openai.NotFoundError):
        client(site).chat.completions.create(model="../nobody", messages=history)
    with pytest.raises(openai.AuthenticationError):
        client(site, "wrong").models.list()


@pytest.fixture(scope="module")
def fuzzed() -> Iterator[Site]:
    with serving(os.environ["ODEK"], web=NO_LIMITS) as site:
        yield site


@pytest.fixture(scope="module")
def document(fuzzed: Site) -> Any:
    return schemathesis.openapi.from_dict(fuzzed.api("openapi.json"))


@pytest.fixture(scope="module")
def real_ids(fuzzed: Site) -> dict[str, str]:
    run = fuzzed.api("prompt", {"content": "Hi", "wait": True})
    job = fuzzed.api("schedules", {"task": "Hi", "cron": "@yearly"})
    return {"sessions": run["session_id"], "runs": run["run_id"], "schedules": job["id"]}


schema = schemathesis.pytest.from_fixture("document")


@schema.parametrize()  # type: ignore[untyped-decorator]
@settings(
    max_examples=25,
    deadline=None,
    database=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
def test_no_request_gets_a_server_error(case: Any, fuzzed: Site, real_ids: dict[str, str]) -> None:
    for name in EFFECTS if isinstance(case.body, dict) else []:
        case.body.pop(name, None)
    headers = {"authorization": f"Bearer {fuzzed.token}"}
    checks: Any = [not_a_server_error]
    case.call_and_validate(base_url=fuzzed.base, headers=headers, checks=checks)
    # A made-up id gets no further than "not found". A session's stream would never end.
    real = real_ids.get(case.path.removeprefix("/api/").split("/")[0])
    if (
        real
        and "{id}" in case.path
        and case.method != "DELETE"
        and case.path != "/api/sessions/{id}/events"
    ):
        case.path_parameters = {**case.path_parameters, "id": real}
        case.call_and_validate(base_url=fuzzed.base, headers=headers, checks=checks)
