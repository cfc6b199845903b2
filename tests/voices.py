"""The bundled synthetic voices, and small helpers for running attempts."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from streamver.dsp.pcm import as_pcm
from streamver.io.audio import RATE
from streamver.models.background import DATA

ROOT = Path(__file__).parents[1]
OWNER, STRANGER, COLLEAGUE = "ljspeech", "cori", "john"


@cache
def voice(name, part="enrol"):
    pcm = as_pcm(soundfile.read(DATA / "voices" / f"{name}-{part}.ogg", dtype="float32")[0])
    pcm.flags.writeable = False
    return pcm


def visit(name, number=0, seconds=5):
    """Different words for each number from 0 to 5."""
    return voice(name, "visit")[number * 5 * RATE :][: int(seconds * RATE)]


def hiss(seconds, level=30, seed=0):
    return np.random.default_rng(seed).normal(0, level, int(seconds * RATE)).astype(np.int16)


def decide(verifier, name, samples, rate=RATE, **options):
    attempt = verifier.attempt(name, rate, **options)
    attempt.feed(samples)
    return attempt.finish()


def program(name):
    return str(Path(sys.executable).with_name(name))


def cli(*words, name="streamver", **options):
    command = [program(name), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
