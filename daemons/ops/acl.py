"""What each kind of device may do on the broker, and editing a mosquitto ACL in place."""

import re
from collections.abc import Iterator, Sequence

from ...errors import SettingsError
from ...names import check_topic_level
from ...settings import Settings, topic

_SHOWN = ("prompt", "score", "decision", "status")
_AT_A_DOOR: dict[str, dict[str, tuple[str, ...]]] = {
    "microphone": {"write": ("audio",), "read": ("prompt",)},
    "reader": {"write": ("claim",)},
    "panel": {"write": ("claim",), "read": _SHOWN},
    "relay": {"read": ("decision", "status")},
}
_EVERYWHERE = {
    # Both ways, so that `--check` can see its own messages come back. That gives nothing away:
    # this user can publish an accept.
    "verifier": [
        *(f"readwrite {topic('+', leaf)}" for leaf in ("claim", "audio", *_SHOWN)),
        "readwrite streamver/_daemon/#",
        "readwrite hermes/audioServer/+/audioFrame",
        "read homeassistant/status",
        "readwrite homeassistant/+/+/config",
    ],
    "observer": [
        *(f"read {topic('+', leaf)}" for leaf in _SHOWN),
        "read streamver/_daemon/#",
        "readwrite homeassistant/#",
    ],
}
ROLES = (*_AT_A_DOOR, *_EVERYWHERE)


def rights(role: str, doors: Sequence[str], settings: Settings) -> list[str]:
    """A device's lines, each without its leading `topic`."""
    if role in _EVERYWHERE:
        if doors:
            raise SettingsError(f"the role {role} covers every door, so it takes no --door")
        return _EVERYWHERE[role]
    if not doors:
        raise SettingsError(f"the role {role} needs a --door")
    for door in doors:
        check_topic_level("door name", door)
    return [
        f"{access} {_audio_topic(settings, door) if leaf == 'audio' else topic(door, leaf)}"
        for door in dict.fromkeys(doors)
        for access, leaves in _AT_A_DOOR[role].items()
        for leaf in leaves
    ]


def users(acl: str) -> dict[str, list[str]]:
    """Every user's rights."""
    found: dict[str, list[str]] = {}
    for user, line in _owned_lines(acl):
        if user:
            own = found.setdefault(user, [])
            own += re.findall(r"^\s*topic\s+(.*\S)", line)
    return found


def with_user(acl: str, user: str, granted: Sequence[str]) -> str:
    """The ACL with a new user at its end."""
    return f"{acl.rstrip()}\n\nuser {user}\n" + "".join(f"topic {right}\n" for right in granted)


def without_user(acl: str, user: str) -> str:
    """The ACL less a user. Comments stay, and so do patterns, which apply to everyone."""
    return "".join(
        line
        for owner, line in _owned_lines(acl)
        if owner != user or not re.match(r"\s*(user|topic)\s", line)
    )


def with_audio_topics(acl: str, user: str, settings: Settings) -> str:
    """The ACL with a verifier's rights to the doors that have an `audio_topic` of their own."""
    own = [name for name, door in settings.doors.items() if door.audio_topic]
    wanted = [f"readwrite {_audio_topic(settings, name)}" for name in own]
    held = users(acl).get(user, ())
    new = "".join(f"\ntopic {right}" for right in wanted if right not in held)
    return re.sub(rf"(?m)^user {re.escape(user)}$", lambda head: head[0] + new, acl, count=1)


def _audio_topic(settings: Settings, door: str) -> str:
    name = settings.audio_topic(door)
    is_taken = name.startswith("streamver/") and name.rpartition("/")[2] in ("claim", *_SHOWN)
    if is_taken or name != name.strip() or not name.isprintable():
        raise SettingsError(f"the `audio_topic` {name!r} cannot go in an ACL; choose another")
    return name


def _owned_lines(acl: str) -> Iterator[tuple[str | None, str]]:
    user = None
    for line in acl.splitlines(keepends=True):
        if head := re.match(r"\s*user\s+(.*\S)", line):
            user = head[1]
        yield user, line
