"""The relay's settings file."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ...errors import SettingsError
from ...settings import MqttSettings, Section


class PinSettings(Section, frozen=True):
    """How one door's relay is wired."""

    pin: Annotated[int, Meta(ge=0, le=65_535)]
    chip: Path = Path("/dev/gpiochip0")
    active_low: bool = False
    seconds: Annotated[float, Meta(ge=0.1, le=60)] = 3.0


class RelaySettings(Section, frozen=True):
    """The whole file."""

    mqtt: MqttSettings = MqttSettings()
    doors: dict[str, PinSettings] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if len({(door.chip, door.pin) for door in self.doors.values()}) < len(self.doors):
            raise ValueError("two doors share a `pin`, so one voice would open both")


def load_relay_settings(path: Path, door: str) -> tuple[MqttSettings, PinSettings]:
    """The broker and a door's pin. Relative paths start at the file's folder."""

    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise TypeError("Expected a path")
        return path.absolute().parent / value

    try:
        text = path.read_text("utf-8-sig")
        settings = msgspec.toml.decode(text, type=RelaySettings, dec_hook=to_path)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: {str(error).replace('$.', '')}") from error
    if door not in settings.doors:
        known = ", ".join(settings.doors) or "none"
        raise SettingsError(f"{path} has no door {door!r} (doors: {known})")
    return settings.mqtt, settings.doors[door]
