"""Saying a challenge's words through a loudspeaker."""

import asyncio
from collections.abc import Sequence
from functools import cache

import numpy as np

from ...dsp.arrays import Pcm
from ...errors import AudioError
from ...io.audio import RATE, convert, read_file
from ...models.background import DATA
from .programs import PATIENCE_SECONDS, complaint, running

VOICE = "john"
_RATE = 48_000  # every sound card takes it
_GAP_SECONDS = 0.25
_ECHO_SECONDS = 0.3  # for the room to fall silent, and the microphone's last block to arrive


def spoken(words: Sequence[str], voice: str = VOICE) -> Pcm:
    """The words in a synthetic voice, at the store's rate."""
    gap = np.zeros(round(_GAP_SECONDS * RATE), np.int16)
    return np.concatenate([gap, *(part for word in words for part in (_clip(voice, word), gap))])


async def say(device: str, words: Sequence[str]) -> None:
    """Return once the words can no longer be heard; raise AudioError if they cannot be played."""
    pcm = convert(spoken(words), RATE, _RATE)
    try:
        async with (
            asyncio.timeout(len(pcm) / _RATE + PATIENCE_SECONDS),
            running("playback", _RATE, device) as process,
        ):
            errors = (await process.communicate(pcm.tobytes()))[1]
    except TimeoutError as error:
        raise AudioError(f"the loudspeaker {device!r} takes no audio") from error
    if process.returncode:
        raise AudioError(f"cannot play on the loudspeaker {device!r}: {complaint(errors)}")
    await asyncio.sleep(_ECHO_SECONDS)


@cache
def _clip(voice: str, word: str) -> Pcm:
    if not (word.isalpha() and (path := DATA / "voices" / f"{voice}-says-{word}.ogg").exists()):
        raise AudioError(f"a loudspeaker can say only the bundled words, not {word!r}")
    return read_file(path)
