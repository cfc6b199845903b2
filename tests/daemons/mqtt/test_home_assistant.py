"""The shipped automation and the event's template, under Home Assistant's rules for a run."""

import json
from types import SimpleNamespace

import jinja2
import pytest
import yaml
from streamver.daemons.mqtt.home_assistant import discovery

from ...voices import ROOT

AUTOMATION = yaml.safe_load((ROOT / "configs" / "home-assistant.yaml").read_text())
EVENT = json.loads(next(discovery(["front"], ""))[1])["value_template"]
TEMPLATES = jinja2.Environment()
TEMPLATES.filters["to_json"] = json.dumps


def render(template, **variables):
    return TEMPLATES.from_string(template).render(variables)


def unlocks(decisions, state="unknown"):
    """Count the unlocks for (time, attempt, verdict, expires), from an entity in `state`."""
    assert AUTOMATION["mode"] == "single"
    old = state and SimpleNamespace(state=state, attributes={})
    count, busy_until = 0, 0
    for at, attempt, verdict, expires in decisions:
        decision = {"attempt": attempt, "decision": verdict, "expires": expires}
        event = render(EVENT, value_json=decision | {"speaker": "ana", "reason": "match"})
        new = SimpleNamespace(state=str(at), attributes=json.loads(event))
        variables = {
            "trigger": SimpleNamespace(from_state=old, to_state=new),
            "now": lambda at=at: SimpleNamespace(timestamp=lambda: at),
        }
        is_triggered = not old or old.state not in AUTOMATION["triggers"][0]["not_from"]
        holds = render(AUTOMATION["conditions"][0]["value_template"], **variables).strip()
        if is_triggered and holds == "True" and at >= busy_until:
            count += 1
            busy_until = at + float(render(AUTOMATION["actions"][-1]["delay"], **variables))
        old = new
    return count


A = "a", "accept", 3


@pytest.mark.parametrize(
    ("decisions", "count"),
    [
        ([(0, *A), (4, "b", "accept", 7)], 2),
        ([(0, *A), (1, *A), (4, *A)], 1),
        ([(0, *A), (1, "b", "reject", 4), (2, *A)], 1),
        ([(0, *A), (4, "a", "accept", 7)], 1),
        ([(0, "a", "accept", 3600), (1, "b", "accept", 7), (2, "c", "accept", None)], 0),
        ([(60, *A)], 0),
        ([(0, "a", "reject", 3), (1, "b", "undecided", 4)], 0),
    ],
)
def test_a_fresh_accept_unlocks_once_and_nothing_else_does(decisions, count):
    assert unlocks(decisions) == count


@pytest.mark.parametrize("state", ["unavailable", None])
def test_an_event_that_is_restored_unlocks_nothing(state):
    assert unlocks([(0, *A)], state) == 0


@pytest.mark.parametrize(
    ("name", "message", "state"),
    [
        ("Microphone", {"microphone": "dead"}, "dead"),
        ("Lockout", {"lockouts": [{"speaker": None, "until": 9}]}, "ON"),
        ("Lockout", {"lockouts": []}, "OFF"),
        ("Last person", {"decision": "accept", "speaker": "{{ ana }}"}, "{{ ana }}"),
        ("Last person", {"decision": "reject", "speaker": "ana"}, "on"),
        ("Prompt", {"words": ["yes", "left"]}, "yes, left"),
        ("Prompt", {"words": []}, "speak now"),
    ],
)
def test_the_sensors_read_their_messages_and_pass_over_an_empty_one(name, message, state):
    entities = [json.loads(payload) for _, payload in discovery(["front"], "")]
    (template,) = (own["value_template"] for own in entities if own["name"] == name)
    assert render(template, value_json=message, this={"state": "on"}) == state
    assert render(template, this={"state": "on"}).lower() == "on"
