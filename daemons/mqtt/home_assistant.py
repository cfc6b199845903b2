"""MQTT discovery: each door becomes a device with a decision event and a few sensors."""

from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec

from ...messages import Verdict
from ...settings import topic

STATUS_TOPIC = "homeassistant/status"
_EVENT = (
    "{{ {'event_type': value_json.decision, 'speaker': value_json.speaker, "
    "'reason': value_json.reason, 'attempt': value_json.attempt, "
    "'expires': value_json.expires} | to_json }}"
)
_DIAGNOSTIC = {"entity_category": "diagnostic"}


def _reading(value: str, condition: str = "true", otherwise: str = "this.state") -> str:
    """A template that keeps the state for an empty message, which `streamverd --check` sends."""
    return f"{{{{ ({value}) if value_json is defined and {condition} else {otherwise} }}}}"


# By kind and the end of the id: name, topic, template and further keys.
_ENTITIES: dict[tuple[str, str], tuple[str, str, str, dict[str, object]]] = {
    ("event", ""): ("Decision", "decision", _EVENT, {"event_types": get_args(Verdict)}),
    ("sensor", ""): ("Status", "status", _reading("value_json.state"), {**_DIAGNOSTIC}),
    ("sensor", "_microphone"): (
        "Microphone",
        "status",
        _reading("value_json.microphone"),
        {**_DIAGNOSTIC, "icon": "mdi:microphone"},
    ),
    ("binary_sensor", "_lockout"): (
        "Lockout",
        "status",
        _reading("'ON' if value_json.lockouts else 'OFF'", otherwise="this.state | upper"),
        {"device_class": "problem"},
    ),
    ("sensor", "_person"): (
        "Last person",
        "decision",
        _reading("value_json.speaker", "value_json.decision == 'accept'"),
        {"icon": "mdi:account-voice"},
    ),
    ("sensor", "_prompt"): (
        "Prompt",
        "prompt",
        _reading("value_json.words | join(', ') or 'speak now'"),
        {"icon": "mdi:message-text", "force_update": True},
    ),
}


def discovery(doors: Iterable[str], availability_topic: str) -> Iterator[tuple[str, bytes]]:
    """Yield the topic and payload of each entity."""
    for door in doors:
        device = f"streamver_{door.encode().hex()}"  # an id may hold only ASCII
        for (kind, suffix), (name, leaf, template, further) in _ENTITIES.items():
            entity = further | {
                "name": name,
                "state_topic": topic(door, leaf),
                "value_template": template,
                "unique_id": f"{device}{suffix}_{kind}",
                "availability_topic": availability_topic,
                "device": {"identifiers": [device], "name": f"streamver {door}"},
            }
            yield f"homeassistant/{kind}/{device}{suffix}/config", msgspec.json.encode(entity)
