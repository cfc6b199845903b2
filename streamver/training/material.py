"""What a worker makes of one talker for each stage of training."""

import numpy as np

from ..dsp.arrays import Floats, Ints, Pcm
from ..dsp.frontend import PIECE_SECONDS, FrontEnd
from .corpus import SPEEDS, Simulation, Talker, at_speed, excerpt

TAKES = 6
CROP_FRAMES = 120
BAND_STEP = 0.125  # crops are kept as int8 multiples of this, to fit in memory
_BRIEF_SECONDS = 10  # a talker with less gets fewer crops and speeds
_TAKE_SECONDS = 30


def sample(simulation: Simulation, talker: Talker) -> Pcm:
    """One attempt's worth of audio, to fit the front end to."""
    rng = simulation.rng(1, talker.number)
    speech = excerpt(talker.read(simulation.rate)[0], PIECE_SECONDS * simulation.rate, rng)
    return simulation.record(speech, simulation.training_channel(rng), rng)


def takes(simulation: Simulation, frontend: FrontEnd, talker: Talker) -> list[Floats]:
    """The features of several enrolments, each at another door and, if possible, occasion."""
    rng = simulation.rng(2, talker.number)
    occasions = talker.read(simulation.rate)
    features = []
    for take in range(TAKES if simulation.enabled else min(TAKES, len(occasions))):
        speech = excerpt(occasions[take % len(occasions)], _TAKE_SECONDS * simulation.rate, rng)
        heard = simulation.record(speech, simulation.training_channel(rng), rng)
        features.append(frontend.frames(heard).features.astype(np.float16))
    return features


def crops(simulation: Simulation, frontend: FrontEnd, talker: Talker) -> list[list[Ints]]:
    """For each speed, the bands of many short attempts, each at another door.

    Their number grows with the root of the talker's audio, so that no one talker dominates.
    """
    rng = simulation.rng(3, talker.number)
    speech = np.concatenate(talker.read(simulation.rate))
    by_speed = []
    speeds, density = (SPEEDS[:3], 3.5) if talker.seconds < _BRIEF_SECONDS else (SPEEDS, 6)
    for speed in speeds:
        played, kept = at_speed(speech, speed), []
        for _ in range(int(density * np.sqrt(talker.seconds))):
            said = excerpt(played, int(rng.uniform(2, 4.5) * simulation.rate), rng)
            heard = simulation.record(said, simulation.training_channel(rng), rng)
            bands = frontend.frames(heard).bands
            if len(bands) >= CROP_FRAMES:
                kept.append(np.rint(bands / BAND_STEP).clip(-127, 127).astype(np.int8))
        by_speed.append(kept)
    return by_speed
