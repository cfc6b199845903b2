"""The public API: enrol speakers in a store, and start attempts against them."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import soundfile
from msgspec.structs import replace
from numpy.typing import ArrayLike

from .attempt import Attempt
from .dsp.arrays import Pcm
from .errors import EnrolmentError, StoreError, UnknownSpeakerError
from .factory import load_engine
from .io.audio import RATE, convert, read_file
from .names import clean_name
from .scoring.gallery import Gallery, Profile
from .settings import DoorSettings, Settings, load_settings, validated
from .speakers.cache import Member, ProfileCache
from .speakers.checks import check_sound
from .speakers.recording import Recording
from .speakers.store import Record, Shelf, Stamp, Store, key_of

MIN_SITE_VOICES = 3
_MIN_SITE_SPEECH_SECONDS = 4.0  # from each of them
_NO_DOOR = ""
_MAX_GALLERIES = 256

PathLike = str | os.PathLike[str]


class _Candidates(NamedTuple):
    """A gallery, and what it was made from."""

    source: object
    site: Member | None
    stamps: dict[str, Stamp]
    gallery: Gallery


class Verifier:
    """Enrols speakers and verifies them. It keeps no memory from one attempt to the next.

    Settings come from `config`, a TOML file, or from `settings`; `store` and `background`
    override theirs.
    """

    def __init__(
        self,
        store: PathLike | None = None,
        *,
        config: PathLike | None = None,
        background: PathLike | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = validated(settings) if settings else load_settings(config)
        paths = {"store": store, "background": background}
        self.settings = replace(settings, **{k: Path(v) for k, v in paths.items() if v is not None})
        self.store, self.engine = Store(self.settings.store), load_engine(self.settings)
        self.profiles = ProfileCache(self.store, self.engine.profiler)
        self._galleries: dict[object, _Candidates] = {}

    def enrol(
        self, name: str, samples: ArrayLike, rate: int, *, add: bool = False, replace: bool = False
    ) -> Record:
        """Enrol `name` from int16 samples, or floats in [-1, 1]. A known name needs a flag."""
        return self.enrol_recordings(name, [convert(samples, rate)], add=add, replace=replace)

    def enrol_recordings(
        self, name: str, audio: Sequence[Pcm], *, add: bool = False, replace: bool = False
    ) -> Record:
        """As `enrol`, from several recordings as `audio.read_file` returns them."""
        name = clean_name(name)
        key = key_of(name)
        stamp = self.check_enrolment(name, add=add, replace=replace)
        if stamp and add:
            with self.store.open(key) as (_, wavs):
                audio = [*map(read_file, wavs), *audio]
        recordings = self._analyse(audio)
        if stamp and add and not recordings[-1].speech_seconds:
            raise EnrolmentError("there is no speech in the recording to add")
        profile = self.engine.profiler.checked_profile(recordings)
        return self._keep(name, recordings, profile, "speakers", stamp)

    def check_enrolment(self, name: str, *, add: bool = False, replace: bool = False) -> object:
        """Refuse to overwrite `name` unasked; return the stamp of its entry, if it has one."""
        stamp = self.store.stamp(key_of(clean_name(name)))
        if add and replace:
            raise EnrolmentError("choose one of add and replace")
        if stamp and not (add or replace):
            raise EnrolmentError(f"{name!r} is enrolled already; use --add or --replace")
        return stamp

    def calibrate(self, voices: Sequence[ArrayLike], rate: int, door: str | None = None) -> Record:
        """Tell the verifier how other people sound at a door, with one recording for each."""
        if door is not None:
            self.settings.door(door)
        if len(voices) < MIN_SITE_VOICES:
            raise EnrolmentError(
                f"calibrating takes {MIN_SITE_VOICES} or more voices, one per file"
            )
        recordings = self._analyse([convert(voice, rate) for voice in voices])
        for number, recording in enumerate(recordings, 1):
            try:
                check_sound([recording], _MIN_SITE_SPEECH_SECONDS)
            except EnrolmentError as error:
                raise EnrolmentError(f"recording {number}: {error}") from error
        name = self._site_name(door)
        return self._keep(
            name,
            recordings,
            self.engine.profiler.profile_of(recordings),
            "sites",
            self.store.stamp(key_of(name, "sites"), "sites"),
        )

    def forget_calibration(self, door: str | None = None) -> None:
        """Undo `calibrate`, and delete its recordings."""
        if not (site := self.site(door)):
            raise StoreError("there is no calibration to forget")
        self.store.remove(site.name, "sites")

    def speakers(self) -> list[str]:
        """The enrolled names, sorted."""
        return [record.name for record in self.store.records()]

    def remove(self, name: str) -> None:
        """Delete a speaker's recordings and all that was made from them."""
        self.store.remove(clean_name(name))

    def attempt(self, name: str | None, rate: int, door: str | None = None) -> Attempt:
        """Start an attempt by `name`, or with None by anyone enrolled.

        A `door` from the settings brings its own speakers, false-accept rate and calibration.
        """
        name = None if name is None else clean_name(name)
        rules = DoorSettings() if door is None else self.settings.door(door)
        gallery = self.candidates(name, rules, self.site(door)).gallery
        return self.engine.attempt(gallery, name, rate, rules.false_accept_rate)

    def site(self, door: str | None) -> Member | None:
        """The other voices that calibrate a door."""
        own = self.profiles.get(key_of(self._site_name(door), "sites"), "sites")
        if own or len(self.settings.doors) != 1:
            return own
        return self.profiles.get(key_of(_NO_DOOR, "sites"), "sites")

    def _site_name(self, door: str | None) -> str:
        """Where there is only one door, it goes without saying."""
        doors = list(self.settings.doors)
        return door or (doors[0] if len(doors) == 1 else _NO_DOOR)

    def candidates(self, name: str | None, rules: DoorSettings, site: Member | None) -> _Candidates:
        """Who may be speaking under `name` at a door."""
        source = self.profiles.everyone() if name is None else self.profiles.get(key_of(name))
        key = name, rules.speakers, site and site.name
        known = self._galleries.get(key)
        if known and known.source is source and known.site is site:
            return known
        members = [source] if isinstance(source, Member) else list((source or {}).values())
        members = [member for member in members if rules.admits(member.name)]
        if not members:
            who = "nobody" if name is None else f"nobody called {name!r}"
            where = "" if rules.speakers is None else " and allowed at this door"
            raise UnknownSpeakerError(f"{who} is enrolled in {self.store.root}{where}")
        gallery = self.engine.gallery({m.name: m.profile for m in members}, site and site.profile)
        if len(self._galleries) >= _MAX_GALLERIES:
            self._galleries.clear()
        stamps = {member.name: member.stamp for member in members}
        self._galleries[key] = known = _Candidates(source, site, stamps, gallery)
        return known

    def _analyse(self, audio: Sequence[Pcm]) -> list[Recording]:
        return [self.engine.profiler.analyse(pcm) for pcm in audio]

    def _keep(
        self, name: str, recordings: list[Recording], profile: Profile, shelf: Shelf, stamp: object
    ) -> Record:
        """Store the recordings, unless the entry has changed since it had `stamp`."""
        seconds, key = (
            sum(recording.speech_seconds for recording in recordings),
            key_of(name, shelf),
        )
        with self.store.locked():
            if self.store.stamp(key, shelf) != stamp:
                raise StoreError(f"{name!r} was changed by another program meanwhile; try again")
            record = Record.new(name, len(recordings), seconds)
            self.profiles.cache(key, record, profile)  # first, so that a daemon finds it ready
            self.store.write(record, (_wav(recording.pcm) for recording in recordings), shelf)
        return record


def _wav(pcm: Pcm) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, pcm, RATE, format="WAV")
    return file.getvalue()
