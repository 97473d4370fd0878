"""The HTTP API against other people's programs."""

import os
from threading import Event
from typing import Any

import openai
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies
from rig import Site, serving
from schemathesis.checks import not_a_server_error

EXAMPLES = int(os.environ.get("EXAMPLES", "30"))
NO_LIMITS = {"requests_per_minute": 10**6, "prompts_per_minute": 10**6}
# Made-up values of these would be commands to run, folders to read or hosts to call.
EFFECTS = ["exec", "dir", "deliver", "provider", "paths", "check", "root", "goal"]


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


def fuzz(site: Site, operation: Any, real_id: str | None) -> None:
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
    sending = {
        "base_url": site.base,
        "headers": {"authorization": f"Bearer {site.token}"},
        "checks": [not_a_server_error],
    }

    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    @given(case=strategies.one_of(modes))
    def send(case: Any) -> None:
        for name in EFFECTS if isinstance(case.body, dict) else []:
            case.body.pop(name, None)
        case.call_and_validate(**sending)
        # A made-up id gets no further than "not found".
        if real_id and "{id}" in case.path and case.method != "DELETE":
            case.path_parameters = {**case.path_parameters, "id": real_id}
            case.call_and_validate(**sending)

    send()


def test_schemathesis_gets_no_server_error() -> None:
    with serving(os.environ["ODEK"], web=NO_LIMITS) as site:
        run = site.api("prompt", {"content": "Hi", "wait": True})
        job = site.api("schedules", {"task": "Hi", "cron": "@yearly"})
        real = {"sessions": run["session_id"], "runs": run["run_id"], "schedules": job["id"]}
        document: Any = schemathesis.openapi.from_dict(site.api("openapi.json"))
        operations = [found.ok() for found in document.get_all_operations()]
        assert len(operations) > 50
        for operation in operations:
            is_endless = operation.path == "/api/sessions/{id}/events"
            kind = operation.path.removeprefix("/api/").split("/")[0]
            fuzz(site, operation, None if is_endless else real.get(kind))
