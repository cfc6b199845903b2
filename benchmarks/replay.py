"""How many copies the replay guard knows, how often it mistakes fresh speech, and how fast.

It reads loudspeakers/ and dev/ beside CORPUS. The guard is asked about the audio on which the
engine has accepted, as at a door. Where the engine does not accept, there is nothing to guard.
"""

import numpy as np

from streamver import EnrolmentError, Verifier
from streamver.dsp.copies import copy_score
from streamver.dsp.fingerprint import Fingerprinter, query_of
from streamver.dsp.pcm import as_pcm
from streamver.io.audio import RATE
from streamver.settings import ConfirmSettings, Settings
from tests import answers, copying
from tests.intruders import Condition

from .common import wall_seconds

FULL = (1 << 16) + (2 << 14)  # frames: all that the tapes of one speaker can hold
N_CLIPS = 3  # of each speaker, to copy
N_REPEATS = 50  # of a phrase, in the memory


def fingerprint(*audio):
    return np.concatenate([Fingerprinter(RATE).push(as_pcm(own)) for own in audio])


def voice_of(verifier, name, samples):
    """What the engine accepts `name` on, if it does."""
    attempt = verifier.attempt(name, RATE)
    attempt.feed(np.clip(samples, -1, 1) if samples.dtype.kind == "f" else samples)
    return attempt.voice() if attempt.finish().decision == "accept" else None


def show(bench, name, voices_and_memories):
    pairs = [(voice, memory) for voice, memory in voices_and_memories if voice]
    timed = [wall_seconds(lambda v=v, m=m: copy_score(query_of(v), m)) for v, m in pairs]
    n_copies, slowest = sum(score >= 1 for _, score in timed), np.quantile(timed, 0.99, 0)[0]
    bench.show(name, f"{n_copies} of {len(timed)} are copies; p99 {1000 * slowest:.1f} ms")


def same_phrase(verifier, corpus, door, filler, rng):
    """Five words from one take each, against many sayings of them from the other takes."""
    channel = answers.door(corpus, door)
    for speaker in answers.speakers(corpus):
        takes = [speaker.takes(word) for word in verifier.engine.recogniser.vocabulary]
        if len(takes := [own for own in takes if len(own) > 2]) < 5:
            continue
        try:
            verifier.enrol(speaker.name, channel(speaker.enrolment()), RATE, replace=True)
        except EnrolmentError:
            continue
        for _ in range(4):
            words, gap = [takes[n] for n in rng.permutation(len(takes))[:5]], answers.silence(0.1)

            def said(pick, words=words, gap=gap):
                return channel(np.concatenate([x for own in words for x in (gap, own[pick(own)])]))

            earlier = [said(lambda own: rng.integers(len(own) - 1)) for _ in range(N_REPEATS)]
            memory = np.concatenate([fingerprint(*earlier), filler])[:FULL]
            yield voice_of(verifier, speaker.name, said(lambda _: -1)), memory


def run(bench):
    corpus, rng = bench.corpus.parent, np.random.default_rng(1)
    settings = Settings(confirm=ConfirmSettings(model=str(bench.campplus)))  # it accepts the most
    loudspeakers = [answers.read(path) for path in sorted(corpus.glob("loudspeakers/*"))]
    conditions = {
        own: Condition(bench.trials_folder.parent / own) for own in ("porch", "lobby", "booth")
    }
    for door, condition in conditions.items():
        verifier = condition.verifier(bench.scratch / door, condition.clips, settings.confirm)
        clips = [
            (name, clip / 32768) for name, own in condition.clips.items() for clip in own[:N_CLIPS]
        ]
        room = answers.door(corpus, "lobby" if door == "lobby" else "porch")
        ways = copying.edits(rng) | {
            "through a loudspeaker and the room": lambda own, room=room: room(
                copying.through(own, loudspeakers[rng.integers(len(loudspeakers))])
            )
        }
        memories = {
            name: fingerprint(condition.enrolments[name], *own)
            for name, own in condition.clips.items()
        }
        for way, copy in ways.items():
            heard = ((voice_of(verifier, name, copy(clip)), memories[name]) for name, clip in clips)
            show(bench, f"{door}: {way}", heard)
        everyone = {
            name: [fingerprint(clip) for clip in own] for name, own in condition.clips.items()
        }
        fresh = []
        for name, own in condition.clips.items():
            others = [frames for other in everyone if other != name for frames in everyone[other]]
            for n, clip in list(enumerate(own))[: 3 * N_CLIPS]:
                known = [
                    fingerprint(condition.enrolments[name]),
                    *everyone[name][:n],
                    *everyone[name][n + 1 :],
                ]
                memory = np.resize(np.concatenate([*known, *others]), (FULL, 2))
                fresh.append((voice_of(verifier, name, clip), memory))
        show(bench, f"{door}: fresh speech, full memory", fresh)
    filler = np.resize(
        fingerprint(*(c for own in conditions["booth"].clips.values() for c in own)), (FULL, 2)
    )
    for door in "clean", "porch", "lobby":
        verifier = Verifier(bench.scratch / f"words-{door}", settings=settings)
        show(
            bench,
            f"{door}: the same phrase afresh",
            same_phrase(verifier, corpus, door, filler, rng),
        )
