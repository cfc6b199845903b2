"""Recording people live, with a bar that counts nothing but speech."""

import sys
from collections.abc import Iterator

from tqdm import tqdm

from ..dsp.arrays import Pcm
from ..io.audio import RATE, gather
from ..settings import FrontEndSettings
from ..speakers.recording import SpeechMeter

_MAX_SECONDS = 90
_GUEST_SECONDS = 12.0  # of speech
_HANDOVER_SECONDS = 1.5  # without speech, between two guests


def record_speech(blocks: Iterator[Pcm], settings: FrontEndSettings, seconds: float) -> Pcm:
    """Take from `blocks` until they have held `seconds` of speech."""

    def until_enough() -> Iterator[Pcm]:
        meter, n_samples = SpeechMeter(settings), 0
        form = "speech {bar:30} {n:.1f} of {total:.0f} s"
        with tqdm(total=seconds, bar_format=form, disable=None) as bar:
            for block in blocks:
                yield block
                meter.push(block)
                bar.update(min(meter.seconds, seconds) - bar.n)
                n_samples += len(block)
                if meter.seconds >= seconds or n_samples > _MAX_SECONDS * RATE:
                    return

    return gather(until_enough())


def record_guests(blocks: Iterator[Pcm], settings: FrontEndSettings, n_guests: int) -> list[Pcm]:
    """Record people in turn, with a pause between them. There are fewer if the audio ends."""
    guests: list[Pcm] = []
    while len(guests) < n_guests and (not guests or _wait_for_a_pause(blocks, settings)):
        print(f"Guest {len(guests) + 1} of {n_guests}, please talk.", file=sys.stderr, flush=True)
        guests.append(record_speech(blocks, settings, _GUEST_SECONDS))
        print("Thank you. Please stop.", file=sys.stderr, flush=True)
    return [pcm for pcm in guests if len(pcm) >= _GUEST_SECONDS / 2 * RATE]


def _wait_for_a_pause(blocks: Iterator[Pcm], settings: FrontEndSettings) -> bool:
    meter, n_quiet = SpeechMeter(settings), 0
    for block in blocks:
        n_quiet = 0 if meter.push(block) else n_quiet + len(block)
        if n_quiet >= _HANDOVER_SECONDS * RATE:
            return True
    return False
