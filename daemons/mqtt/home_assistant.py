"""MQTT discovery: each door becomes a device with a decision event and a status sensor."""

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
# `streamverd --check` publishes an empty status.
_STATE = "{{ value_json.state if value_json is defined else this.state }}"


def discovery(doors: Iterable[str], availability_topic: str) -> Iterator[tuple[str, bytes]]:
    """Yield the topic and payload of each entity."""
    for door in doors:
        device = f"streamver_{door.encode().hex()}"  # an id may hold only ASCII
        entities: dict[str, dict[str, object]] = {
            "event": {
                "name": "Decision",
                "state_topic": topic(door, "decision"),
                "event_types": get_args(Verdict),
                "value_template": _EVENT,
            },
            "sensor": {
                "name": "Status",
                "state_topic": topic(door, "status"),
                "value_template": _STATE,
                "entity_category": "diagnostic",
            },
        }
        for kind, entity in entities.items():
            entity |= {
                "unique_id": f"{device}_{kind}",
                "availability_topic": availability_topic,
                "device": {"identifiers": [device], "name": f"streamver {door}"},
            }
            yield f"homeassistant/{kind}/{device}/config", msgspec.json.encode(entity)
