"""Commands about people: enrol, speakers, verify, identify and calibrate."""

import sys
import uuid
from argparse import Namespace
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..errors import StreamverError
from ..io.files import replacing
from ..messages import Decision, Update
from ..names import clean_name
from ..speakers import people
from ..speakers.store import Store
from .common import Add, check_writable, settings_of

if TYPE_CHECKING:
    from ..verifier import Verifier

_SPEAKERS_WORDS = "`remove NAME`, `export NAME FILE` or `cards NAME [NUMBER...]`"
_EXIT_STATUS = {"accept": 0, "reject": 1, "undecided": 3}
_EXPLANATIONS = {
    "match": "the voice matches",
    "mismatch": "the voice does not match",
    "not_proven": "the audio ended without enough evidence",
    "too_little_speech": "there was too little speech",
}


def add_commands(add: Add) -> None:
    """Describe the commands to the parser."""
    parser = add("enrol", enrol, "store a person's voice; 30 s of talk is best", ["enroll"])
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("words", nargs="*", metavar="FILE")
    parser.add_argument("--mic", action="store_true", help="record from the default microphone")
    parser.add_argument("--door", help="record through a door's own audio")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--add", action="store_true", help="add to this name's recordings")
    existing.add_argument("--replace", action="store_true", help="discard its recordings")

    parser = add(
        "speakers", speakers, "list who is enrolled; remove or export someone, or set their cards"
    )
    parser.add_argument("words", nargs="*", metavar="WORD", help=_SPEAKERS_WORDS)

    verifier = add("verify", verify, "check a claim; exits 0 accept, 1 reject, 3 undecided")
    verifier.add_argument("name", metavar="NAME")
    identifier = add("identify", verify, "say which enrolled person is speaking, if any")
    identifier.set_defaults(name=None)
    for parser in (verifier, identifier):
        parser.add_argument("words", nargs="*", metavar="FILE")
        parser.add_argument("--mic", action="store_true", help="listen to the default microphone")
        parser.add_argument("--door", help="apply this door's speakers, rate and calibration")
        parser.add_argument("--json", action="store_true", help="print the decision message")

    parser = add("calibrate", calibrate, "tune a door with 3 or more other voices recorded there")
    parser.add_argument("words", nargs="*", metavar="FILE", help="one for each voice")
    parser.add_argument(
        "--door", help="needed if the settings have several; with no FILE, record there"
    )
    parser.add_argument(
        "--guests",
        type=int,
        default=5,
        choices=range(3, 21),
        metavar="N",
        help="how many to record (5)",
    )
    parser.add_argument("--forget", action="store_true", help="return to the default calibration")


def enrol(args: Namespace) -> None:
    """Enrol from files or a live source."""
    from .. import operations
    from ..io.audio import read_file
    from ..io.parallel import progress
    from .progress import SpeechBar

    if [bool(args.words), args.mic, bool(args.door)].count(True) != 1:
        raise StreamverError("give audio files, or --mic, or --door DOOR")
    verifier = _verifier(args)
    verifier.check_enrolment(args.name, add=args.add, replace=args.replace)
    audio = [read_file(file) for file in progress(args.words, "reading")]
    if not audio:
        with args.live(verifier.settings, args.door) as blocks, closing(SpeechBar()) as bar:
            audio = [operations.record_speech(verifier, blocks, bar)]
    lines = operations.enrol(verifier, args.name, audio, args.add, args.replace, args.door)
    print(*lines, *verifier.advice(), sep="\n")


def speakers(args: Namespace) -> None:
    """List speakers, or look after one."""
    store = Store(settings_of(args).store)
    match args.words:
        case ["remove", name]:
            store.remove(clean_name(name))
            print(f"Removed {name}.")
        case ["export", name, file]:
            check_writable(Path(file))
            with replacing(Path(file).absolute()) as zipped:
                people.export(store, name, zipped)
            print(f"Wrote {file}. It holds voice recordings.")
        case ["cards", name, *numbers]:
            record = people.set_cards(store, name, numbers, store.survey()[0])
            print(f"{record.name}'s cards: {', '.join(record.cards) or 'none'}")
        case []:
            store.tidy()
            records, problems = store.survey()
            for problem in problems:
                print(problem, file=sys.stderr)
            for record in records:
                plural = "s" * (record.recordings > 1)
                cards = f"\tcards {', '.join(record.cards)}" if record.cards else ""
                speech = f"{record.speech_seconds:.0f} s of speech"
                print(f"{record.name}\t{speech} in {record.recordings} recording{plural}{cards}")
            if not records:
                print(f"Nobody is enrolled in {store.root}.", file=sys.stderr)
        case _:
            raise StreamverError(f"use `speakers` alone, or with {_SPEAKERS_WORDS}")


def verify(args: Namespace) -> int:
    """Verify a claim or, with no name, identify."""
    from ..io.audio import RATE, read_start

    if len(args.words) + args.mic != 1:
        raise StreamverError("give one audio file, or --mic")
    verifier, seconds = _verifier(args), settings_of(args).decision.max_seconds
    pcm, rate = (None, RATE) if args.mic else read_start(args.words[0], seconds + 1)
    attempt = verifier.attempt(args.name, rate, args.door)
    with args.live(verifier.settings, None) if pcm is None else nullcontext([pcm]) as blocks:
        for block in blocks:
            if attempt.feed(block).decision:
                break
    update = attempt.finish()
    message = Decision.of(update, uuid.uuid4().hex, args.door)
    print(msgspec.json.encode(message).decode() if args.json else _describe(update))
    return _EXIT_STATUS[message.decision]


def calibrate(args: Namespace) -> None:
    """Store a door's other voices, and say what to expect."""
    from .. import operations
    from ..io.audio import read_file
    from .progress import SpeechBar

    verifier = _verifier(args)
    if len(verifier.settings.doors) > 1 and not args.door:
        raise StreamverError(f"say which door with --door: {', '.join(verifier.settings.doors)}")
    if args.forget:
        verifier.forget_calibration(args.door)
        print("The default calibration applies again.")
        return
    voices = [read_file(file) for file in args.words]
    if args.door and not voices:
        with args.live(verifier.settings, args.door) as blocks, closing(SpeechBar()) as bar:
            voices = operations.record_guests(verifier, blocks, bar, args.guests)
    print(*operations.calibrate(verifier, voices, args.door), sep="\n")


def _verifier(args: Namespace) -> "Verifier":
    from ..dsp.kernel import start_without_scipy
    from ..verifier import Verifier

    start_without_scipy()
    return Verifier(settings=settings_of(args))


def _describe(update: Update) -> str:
    who = f" {update.speaker}" if update.speaker else ""
    text = f"{update.decision}{who}: {_EXPLANATIONS[str(update.reason)]}"
    figures = f"{update.speech_seconds:.1f} s of speech"
    if update.score is not None:
        figures = f"score {update.score:.1f}, evidence {update.evidence:.1f}, {figures}"
    return f"{text} ({figures})"
