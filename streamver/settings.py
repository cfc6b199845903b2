"""Every setting with its default and range, and the TOML file that overrides them."""

import ipaddress
import os
import re
import socket
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from .errors import SettingsError
from .names import check_topic_level, clean_name

SYSTEM_CONFIG = Path("/etc/streamver/config.toml")
_MAX_CHARACTERS = 1_000_000
MIN_VOICES = 3  # other people, for them to say anything about a door

# A calibration is measured at the extremes of these ranges, so its rate holds all through them.
BEAM_RANGE = (0.0, 5.0)
MIN_COHORT = 100
MIN_SPEECH_SECONDS = 0.5
MAX_SECONDS = 10.0
RATE_RANGE = (0.001, 0.05)

Rate = Annotated[float, Meta(ge=RATE_RANGE[0], le=RATE_RANGE[1])]
Port = Annotated[int, Meta(ge=1, le=65_535)]
Count = Annotated[int, Meta(ge=1)]
Beam = Annotated[float, Meta(ge=0)]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the settings file."""


class FrontEndSettings(Section, frozen=True):
    """How samples become features. `train` stores these in the model."""

    rate: Literal[8_000, 16_000] = 16_000
    frame_ms: Annotated[int, Meta(ge=10, le=64)] = 32
    low_hz: Annotated[float, Meta(ge=0)] = 40.0
    high_hz: float = 7_600.0
    bands: Annotated[int, Meta(ge=8, le=128)] = 80
    bands_per_filter: Count = 2  # the voiceprint wants narrow bands, and cepstra wide ones
    require_voicing: bool = True  # takes frames of 30 ms or more to see
    cepstrum: Literal["mfcc", "plp"] = "mfcc"
    coefficients: Count = 20  # counting the zeroth
    log_energy: bool = False  # in place of the zeroth
    normalisation: Literal["none", "mean", "gaussian"] = "mean"
    deltas: Literal[0, 1, 2] = 2
    delta_points: Literal[2, 5] = 5

    def __post_init__(self) -> None:
        if not self.low_hz + 1_000 <= self.high_hz <= self.rate / 2:
            raise ValueError("`high_hz` must lie between `low_hz` + 1000 and half of `rate`")
        if self.require_voicing and self.frame_ms < 30:
            raise ValueError("frames under 30 ms need `require_voicing = false`")
        if self.bands % self.bands_per_filter:
            raise ValueError("`bands` must be a multiple of `bands_per_filter`")
        if self.coefficients > self.bands // self.bands_per_filter:
            raise ValueError("there cannot be more `coefficients` than filters")


class ModelSettings(Section, frozen=True):
    """What `train` builds, and how a speaker's model follows from it."""

    leaves: Annotated[int, Meta(ge=2, le=16_384)] = 512
    beam: Beam = 3.0
    iterations: Count = 4
    speaker: Literal["map", "map-variances", "smap", "gmm", "svm", "rlsc", "rvm", "ivm"] = "map"
    relevance: Annotated[float, Meta(gt=0)] = 3.0
    speaker_leaves: Annotated[int, Meta(ge=2)] = 20
    kernel: Literal["linear", "polynomial", "rbf"] = "rbf"
    cohort: Annotated[int, Meta(ge=2)] = 160
    simulate_doors: bool = True
    eigenchannels: Annotated[int, Meta(ge=0, le=500)] = 20
    voiceprint_steps: Annotated[int, Meta(ge=0)] = 11_500
    calibration_doors: Annotated[int, Meta(ge=0)] = 220

    @property
    def moves_only_means(self) -> bool:
        """Whether a speaker differs from the background in nothing but the means."""
        return self.speaker in ("map", "smap")

    @property
    def is_kernel_machine(self) -> bool:
        """Whether speakers are classifiers rather than mixtures."""
        return self.speaker in ("svm", "rlsc", "rvm", "ivm")


class ScoringSettings(Section, frozen=True):
    """How frames are scored."""

    search: Literal["shared", "own", "top", "exact"] = "shared"
    beam: Beam = 3.0
    top: Count = 5
    cohort_size: Annotated[int, Meta(ge=2)] | None = None  # None: all that the model has
    score_interval_ms: Annotated[int, Meta(ge=20, le=2_000, multiple_of=20)] = 100


class DecisionSettings(Section, frozen=True):
    """When an attempt ends."""

    false_accept_rate: Rate = 0.01
    min_speech_seconds: Annotated[float, Meta(ge=MIN_SPEECH_SECONDS, le=5)] = 0.8
    max_seconds: Annotated[float, Meta(ge=2, le=MAX_SECONDS)] = 6.0

    def __post_init__(self) -> None:
        if self.min_speech_seconds >= self.max_seconds:
            raise ValueError("`min_speech_seconds` must be less than `max_seconds`")


class ConfirmSettings(Section, frozen=True):
    """The optional neural second stage."""

    model: Annotated[str, Meta(min_length=1)]  # "campplus", or a path
    folder: Path | None = None  # where "campplus" is kept; in a file, `models` beside it
    calibration: Path | None = None  # None: one that ships with streamver


class AudioSettings(Section, frozen=True):
    """How a microphone is read."""

    block_ms: Annotated[int, Meta(ge=10, le=200)] = 20


class MqttSettings(Section, frozen=True):
    """How to reach the broker."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port | None = None  # None: 8883 with TLS, else 1883
    tls: bool | None = None  # None: unless the broker is on loopback and no certificate is named
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None

    def __post_init__(self) -> None:
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates are of no use with `tls = false`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")

    @property
    def uses_tls(self) -> bool:
        """Whether the link is encrypted."""
        if self.tls is not None:
            return self.tls
        return bool(self.ca_file or self.cert_file) or not _is_loopback(self.host)

    @property
    def address(self) -> tuple[str, int]:
        """The broker's host and port."""
        return self.host, self.port or (8883 if self.uses_tls else 1883)


class DaemonSettings(Section, frozen=True):
    """What the verifier daemon does besides verifying."""

    id: str | None = None  # None: made from the host's name and the doors'
    home_assistant: bool = False
    metrics_port: Port | None = None

    def __post_init__(self) -> None:
        if self.id is not None:
            check_topic_level("daemon id", self.id)


class HistorySettings(Section, frozen=True):
    """What the daemon keeps of the past."""

    days: Annotated[float, Meta(ge=0, le=3_660)] = 90.0


class WebSettings(Section, frozen=True):
    """Where the console listens."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port = 8750
    names: tuple[str, ...] = ()  # by which browsers reach it, besides `host` and localhost
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")
        if not (self.cert_file or _is_loopback(self.host)):
            raise ValueError("whoever can enrol can open the door, so `host` needs a `cert_file`")


class DoorSettings(Section, frozen=True):
    """One door: where its audio comes from and whom it lets in."""

    source: Literal["mqtt", "microphone", "stream"] = "mqtt"
    mode: Literal["claim", "listen"] = "claim"
    speakers: tuple[str, ...] | None = None  # None: everyone
    require_name: bool = False
    challenge: bool = False
    false_accept_rate: Rate | None = None
    format: Literal["msgpack", "pcm", "hermes", "mulaw", "alaw"] = "msgpack"
    rate: Annotated[int, Meta(ge=8_000, le=96_000)] | None = None
    audio_topic: Annotated[str, Meta(min_length=1, max_length=256)] | None = None
    device: str | None = None
    url: str | None = None
    url_file: Path | None = None  # keeps its password out of the settings
    loudspeaker: str | None = None  # speaks a challenge's words

    def __post_init__(self) -> None:
        if self.mode == "listen" and self.false_accept_rate is None:
            raise ValueError(
                "every passing remark is an attempt in listen mode, "
                "so such a door must state its own `false_accept_rate`"
            )
        if self.mode == "listen" and self.require_name:
            raise ValueError("a door in listen mode cannot also `require_name`")
        if (self.url is not None) + (self.url_file is not None) != (self.source == "stream"):
            raise ValueError('`source = "stream"` goes with one of `url` and `url_file`')
        if self.url is not None:
            address_of(self.url)
        if self.format in ("mulaw", "alaw") and self.source != "stream":
            raise ValueError(f'`format = "{self.format}"` needs `source = "stream"`')
        if (self.format == "pcm") != (self.rate is not None):
            raise ValueError('`format = "pcm"` and `rate` go together')
        if self.audio_topic and set(self.audio_topic) & set("+#\0"):
            raise ValueError("`audio_topic` must name one topic, without wildcards")

    @property
    def own_loudspeaker(self) -> str | None:
        """The daemon's. Audio from MQTT has a sender, which is where the door is."""
        return None if not self.challenge or self.source == "mqtt" else self.loudspeaker

    def admits(self, name: str) -> bool:
        """Whether a speaker, named as the store spells it, may use this door."""
        return self.speakers is None or name in _spelt(self.speakers)


@lru_cache(1024)
def _spelt(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(clean_name, names))


def address_of(url: str) -> str:
    """All of a stream's URL that may be shown: a path or a query can hold a password too."""
    found = re.fullmatch(
        r"(rtsps?|https?)://(?:[^/?#]*@)?([\w.-]+|\[[\w:.%]+])(:\d{1,5})?([/?][^@]*)?", url
    )
    if not found or not url.isprintable():
        raise SettingsError(
            "a `url` must look like rtsp://user:password@host:554/path, or start with rtsps, http "
            "or https; in a password, write / ? # @ % as %2F %3F %23 %40 %25"
        )
    return f"{found[1]}://{found[2]}{found[3] or ''}"


def data_home() -> Path:
    """Where this user's programs keep their data."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")


class Settings(Section, frozen=True):
    """A whole settings file."""

    store: Path = field(default_factory=lambda: data_home() / "streamver")
    background: Path | None = None  # None: the bundled model
    recogniser: Path | None = None  # of a challenge's words; likewise
    frontend: FrontEndSettings | None = None  # None: the model's; in `train`, the defaults
    model: ModelSettings | None = None  # likewise
    scoring: ScoringSettings = ScoringSettings()
    decision: DecisionSettings = DecisionSettings()
    confirm: ConfirmSettings | None = None
    audio: AudioSettings = AudioSettings()
    mqtt: MqttSettings = MqttSettings()
    daemon: DaemonSettings = DaemonSettings()
    history: HistorySettings = HistorySettings()
    web: WebSettings = WebSettings()
    doors: dict[str, DoorSettings] = {}

    def __post_init__(self) -> None:
        for name in self.doors:
            check_topic_level("door name", name)
        topics = [self.audio_topic(name) for name in self.doors]
        if len(set(topics)) < len(topics):
            raise ValueError("two doors share an `audio_topic`, so one voice would open both")
        devices = [door.device for door in self.doors.values() if door.source == "microphone"]
        if len(set(devices)) < len(devices):
            raise ValueError("two doors share a microphone; give each its own `device`")
        urls = [
            door.url or door.url_file for door in self.doors.values() if door.source == "stream"
        ]
        if len(set(urls)) < len(urls):
            raise ValueError("two doors share a `url`, so one voice would open both")

    @property
    def daemon_id(self) -> str:
        """The daemon's name in topics. Two on one host differ by default, as their doors do."""
        host = re.sub(r"[\W_]", "-", socket.gethostname())[:40]
        return self.daemon.id or f"{host}-{zlib.crc32('/'.join(sorted(self.doors)).encode()):08x}"

    def door(self, name: str) -> DoorSettings:
        """The settings of a door that must exist."""
        if name not in self.doors:
            known = ", ".join(self.doors) or "none"
            raise SettingsError(f"the settings have no door {name!r} (doors: {known})")
        return self.doors[name]

    def site_names(self, door: str | None) -> list[str]:
        """Where the store keeps a door's calibration, in order.

        A single door goes without saying, and a calibration made without any serves it.
        """
        doors = list(self.doors)
        return [door or doors[0], ""] if len(doors) == 1 else [door or ""]

    def audio_topic(self, name: str) -> str:
        """Where a door's audio arrives."""
        door = self.doors.get(name, DoorSettings())
        hermes = f"hermes/audioServer/{name}/audioFrame"
        return door.audio_topic or (hermes if door.format == "hermes" else topic(name, "audio"))


def topic(door: str, leaf: str) -> str:
    """The MQTT topic `leaf` of a door."""
    return f"streamver/{door}/{leaf}"


def find_config() -> Path | None:
    """The file that every program reads when it is given none."""
    if named := os.environ.get("STREAMVER_CONFIG"):
        return Path(named)
    return SYSTEM_CONFIG if SYSTEM_CONFIG.exists() else None


def load_settings(path: str | os.PathLike[str] | None) -> Settings:
    """Read a settings file; None gives the defaults. Relative paths start at its folder."""
    if path is None:
        return Settings()
    folder = Path(path).absolute().parent

    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise TypeError("Expected a path")
        return folder / os.path.expanduser(value)

    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"settings may have {_MAX_CHARACTERS:,} characters at most")
        settings = msgspec.toml.decode(text, type=Settings, dec_hook=to_path)
        if not (confirm := settings.confirm):
            return settings
        is_named = confirm.model == "campplus" and not (folder / confirm.model).is_file()
        model = confirm.model if is_named else str(folder / os.path.expanduser(confirm.model))
        confirm = replace(confirm, model=model, folder=confirm.folder or folder / "models")
        return replace(settings, confirm=confirm)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise SettingsError(f"{path} is nested too deeply") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise SettingsError(f"{path}: {str(error).replace('$.', '')}") from error


def validated(settings: Settings) -> Settings:
    """Apply the file's range checks to settings that a program built itself."""
    try:
        plain = msgspec.to_builtins(settings, enc_hook=os.fspath)
        return msgspec.convert(plain, Settings, dec_hook=lambda _, value: Path(value))
    except msgspec.ValidationError as error:
        raise SettingsError(str(error).replace("$.", "")) from error
