"""The public API: enrol speakers in a store, and start attempts against them."""

import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from numpy.typing import ArrayLike

from .attempt import Attempt
from .dsp.arrays import Pcm
from .engine import Engine
from .errors import EnrolmentError, StoreError, UnknownSpeakerError
from .factory import load_engine
from .io.audio import convert, read_file, write_wav
from .names import clean_name
from .scoring.gallery import Others, Profile
from .settings import MIN_VOICES, DoorSettings, Settings, load_settings, validated
from .speakers.acoustics import Acoustics
from .speakers.cache import ProfileCache
from .speakers.checks import check_sound
from .speakers.people import lacks_voices
from .speakers.recording import Recording
from .speakers.snapshot import Candidates, Member, Snapshot
from .speakers.store import Former, Record, Shelf, Store, key_of

_MIN_SITE_SPEECH_SECONDS = 4.0  # from each of them
_MAX_CLAIMED = 64

PathLike = str | os.PathLike[str]


class Verifier:
    """Enrols speakers and verifies them. It keeps no memory from one attempt to the next.

    Settings come from `config`, a TOML file, or from `settings`; `store` and `background`
    override theirs. An `engine` that was made for the same settings saves loading one.
    """

    def __init__(
        self,
        store: PathLike | None = None,
        *,
        config: PathLike | None = None,
        background: PathLike | None = None,
        settings: Settings | None = None,
        engine: Engine | None = None,
    ) -> None:
        settings = validated(settings) if settings else load_settings(config)
        paths = {"store": store, "background": background}
        self.settings = replace(settings, **{k: Path(v) for k, v in paths.items() if v is not None})
        self.store, self.engine = Store(self.settings.store), engine or load_engine(self.settings)
        self.profiles = ProfileCache(self.store, self.engine.profiler)
        self._claimed: dict[object, Candidates] = {}
        self._anyone: tuple[Snapshot, dict[object, Candidates]] = Snapshot(), {}

    def enrol(
        self, name: str, samples: ArrayLike, rate: int, *, add: bool = False, replace: bool = False
    ) -> Record:
        """Enrol `name` from int16 samples, or floats in [-1, 1]. A known name needs a flag."""
        return self.enrol_recordings(name, [convert(samples, rate)], add=add, replace=replace)

    def enrol_recordings(
        self,
        name: str,
        audio: Sequence[Pcm],
        *,
        add: bool = False,
        replace: bool = False,
        door: str | None = None,
    ) -> Record:
        """As `enrol`, from several recordings as `audio.read_file` returns them.

        Name the `door` only if they were recorded through it.
        """
        name = clean_name(name)
        key = key_of(name)
        stamp = self.check_enrolment(name, add=add, replace=replace)
        former = Former()
        cards: tuple[str, ...] = ()
        if stamp and add:
            with self.store.open(key) as entry:
                audio, former = [*map(read_file, entry.wavs), *audio], entry.former
                door, cards = door if entry.record.door == door else None, entry.record.cards
        elif stamp:
            with suppress(StoreError):  # a damaged entry can be replaced too
                if old := self.profiles.member(key):
                    former, cards = old.acoustics.as_former(), old.record.cards
        recordings = self._analyse(audio)
        if stamp and add and not recordings[-1].speech_seconds:
            raise EnrolmentError("there is no speech in the recording to add")
        profile = self.engine.profiler.checked_profile(recordings)
        record = self._keep(name, recordings, profile, "speakers", stamp, former, door, cards)
        with suppress(StoreError):  # the daemon notes it later, and reports the trouble
            self.store.update_history([record])
        return record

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
        if len(voices) < MIN_VOICES:
            raise EnrolmentError(f"calibrating takes {MIN_VOICES} or more voices, one per file")
        recordings = self._analyse([convert(voice, rate) for voice in voices])
        for number, recording in enumerate(recordings, 1):
            try:
                check_sound([recording], _MIN_SITE_SPEECH_SECONDS)
                self.engine.profiler.check_covered([recording])
            except EnrolmentError as error:
                raise EnrolmentError(f"recording {number}: {error}") from error
        name = self.settings.site_names(door)[0]
        return self._keep(
            name,
            recordings,
            self.engine.profiler.profile_of(recordings, is_site=True),
            "sites",
            self.store.stamp(key_of(name, "sites"), "sites"),
            Former(),
        )

    def forget_calibration(self, door: str | None = None) -> None:
        """Undo `calibrate`, and delete its recordings."""
        stored = [
            own
            for own in self.settings.site_names(door)
            if self.store.stamp(key_of(own, "sites"), "sites")
        ]
        if not stored:
            raise StoreError("there is no calibration to forget")
        self.store.remove(stored[0], "sites")

    def speakers(self) -> list[str]:
        """The enrolled names, sorted."""
        return [record.name for record in self.store.survey()[0]]

    def remove(self, name: str) -> None:
        """Delete a speaker's recordings and all that was made from them."""
        self.store.remove(clean_name(name))

    def attempt(
        self, name: str | None, rate: int, door: str | None = None, *, challenge: bool = False
    ) -> Attempt:
        """Start an attempt by `name`, or with None by anyone enrolled.

        A `door` from the settings brings its own speakers, false-accept rate and calibration.
        With a `challenge`, show the speaker the attempt's `words`: only those are accepted.
        """
        name = None if name is None else clean_name(name)
        rules = self._rules(door)
        site, member = self.site(door), name and self.profiles.member(key_of(name))
        if name is None:
            candidates = self.anyone(self.profiles.snapshot(), site, door)
        elif member and rules.admits(name):
            candidates = self.claimed(member, self.profiles.peers(), site, door)
        else:
            raise self._unknown(f"nobody called {name!r}", rules)
        words = self.engine.recogniser.draw() if challenge else ()
        return self.engine.attempt(candidates.gallery, name, rate, rules.false_accept_rate, words)

    def site(self, door: str | None) -> Member | None:
        """The other voices that calibrate a door."""
        sites = (self.profiles.member(key, "sites") for key in self.site_keys(door))
        return next(filter(None, sites), None)

    def site_keys(self, door: str | None) -> list[str]:
        """Where to look for them, in order."""
        return [key_of(name, "sites") for name in self.settings.site_names(door)]

    def claimed(
        self, member: Member, peers: Sequence[Member], site: Member | None, door: str | None
    ) -> Candidates:
        """The one candidate of an attempt with a name. The latest few are kept."""
        at_door = tuple(door is not None and peer.record.door == door for peer in peers)
        key = at_door, *(own.stamp if own else None for own in (member, site, *peers))
        if key not in self._claimed:
            if len(self._claimed) >= _MAX_CLAIMED:
                self._claimed.clear()
            self._claimed[key] = self._candidates([member], peers, site, door)
        return self._claimed[key]

    def anyone(self, snapshot: Snapshot, site: Member | None, door: str | None) -> Candidates:
        """The candidates of an attempt with no name. They are laid out once for each snapshot."""
        if snapshot is not self._anyone[0]:
            self._anyone = snapshot, {}
        rules, laid_out = self._rules(door), self._anyone[1]
        key = (
            rules.speakers,
            site.stamp if site else None,
            *self._others(snapshot.peers, site, door).at_door,
        )
        if key not in laid_out:
            if not (members := [m for m in snapshot.speakers.values() if rules.admits(m.name)]):
                raise self._unknown("nobody", rules)
            laid_out[key] = self._candidates(members, snapshot.peers, site, door)
        return laid_out[key]

    def advice(self) -> list[str]:
        """What would let more owners in, at each door where too few other voices are known."""
        lines, peers = [], [peer.record for peer in self.profiles.peers()]
        doors: list[str | None] = [*self.settings.doors] or [None]
        for door in doors:
            if lacks_voices(self.settings, door, peers):
                where, option = (
                    (f" at {door}", f" --door {shlex.quote(door)}") if door else ("", "")
                )
                lines.append(
                    f"Too few other voices are known{where}, so the bound is stricter and owners "
                    f"are refused more often. Run `streamver calibrate{option}` with {MIN_VOICES} "
                    f"or more guests, or enrol {MIN_VOICES + 1} people through the door."
                )
        return lines

    def inherit(self, old: "Verifier") -> None:
        """Take over all that `old` has loaded and that still holds."""
        if (old.engine, old.store.root) == (self.engine, self.store.root):
            self.profiles, self._anyone = old.profiles, old._anyone
        else:
            self.profiles.inherit(old.profiles)

    def _candidates(
        self,
        members: Iterable[Member],
        peers: Sequence[Member],
        site: Member | None,
        door: str | None,
    ) -> Candidates:
        named = {member.name: member for member in members}
        profiles = {name: member.profile for name, member in named.items()}
        return Candidates(named, self.engine.gallery(profiles, self._others(peers, site, door)))

    def _rules(self, door: str | None) -> DoorSettings:
        return DoorSettings() if door is None else self.settings.door(door)

    def _others(self, peers: Sequence[Member], site: Member | None, door: str | None) -> Others:
        at_door = {peer.name: peer.profile for peer in peers if door and peer.record.door == door}
        return Others(site.profile if site else None, at_door, {p.name: p.profile for p in peers})

    def _unknown(self, who: str, rules: DoorSettings) -> UnknownSpeakerError:
        where = "" if rules.speakers is None else " and allowed at this door"
        return UnknownSpeakerError(f"{who} is enrolled in {self.store.root}{where}")

    def _analyse(self, audio: Sequence[Pcm]) -> list[Recording]:
        return [self.engine.profiler.analyse(pcm) for pcm in audio]

    def _keep(
        self,
        name: str,
        recordings: list[Recording],
        profile: Profile,
        shelf: Shelf,
        stamp: object,
        former: Former,
        door: str | None = None,
        cards: tuple[str, ...] = (),
    ) -> Record:
        """Store the recordings, unless the entry has changed since it had `stamp`."""
        key, seconds = key_of(name, shelf), sum(own.speech_seconds for own in recordings)
        acoustics = Acoustics.of(recordings, former)
        with self.store.locked():
            self.store.delete_leftovers()
            if self.store.stamp(key, shelf) != stamp:
                raise StoreError(f"{name!r} was changed by another program meanwhile; try again")
            record = Record.new(name, len(recordings), seconds, door, cards)
            self.profiles.save(key, record, profile, acoustics)  # first, so that a daemon finds it
            self.store.write(
                record, (partial(write_wav, own.pcm) for own in recordings), shelf, former
            )
        return record
