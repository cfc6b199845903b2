"""The word recogniser: a small causal network that says what is being said, every 40 ms.

Its classes are a pause, other speech, and the start, middle and end of each word. It has a file of
its own, so that it changes no speaker's score.
"""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec import Meta

from ..dsp.arrays import Floats, Pcm
from ..dsp.levelling import STACK, LevelledBands, n_inputs
from ..errors import ModelError
from ..io import archive
from ..io.archive import Arrays
from ..settings import FrontEndSettings
from .background import DATA
from .layers import CONTEXT, PATCH, classify, convolve, find_shapes, n_pooled, quantised

VERSION = 2
BUNDLED = DATA / "words.npz"
N_WORDS = 5  # in a challenge
_UNRELIABLE = {"cat", "down"}  # most often misheard, so not drawn
_LEAST_DRAWN = 9  # with fewer words, a recording would match a prompt too often
PAUSE, OTHER, FIRST_WORD = 0, 1, 2  # classes
N_STATES = 3  # classes per word
N_CONVOLUTIONS = 3  # over time and frequency
DELAY = 8  # steps that the network hears past the one that it names


class WordsHeader(msgspec.Struct, frozen=True):
    """The part of a recogniser's file that is not arrays."""

    frontend: FrontEndSettings
    vocabulary: Annotated[tuple[str, ...], Meta(min_length=N_WORDS)]
    dilations: Annotated[tuple[Annotated[int, Meta(ge=1, le=64)], ...], Meta(min_length=1)]
    credits: str = ""

    @property
    def n_classes(self) -> int:
        """The number of the network's outputs."""
        return FIRST_WORD + N_STATES * len(self.vocabulary)


class Recogniser:
    """A vocabulary, and the network that knows it."""

    def __init__(self, header: WordsHeader, arrays: Arrays) -> None:
        self.header, self.arrays, self.vocabulary = header, arrays, header.vocabulary
        patch, first, output = (quantised(arrays, name) for name in ("patch", "first", "output"))
        blocks = [quantised(arrays, f"block{n}") for n in range(len(header.dilations))]
        convolutions = [quantised(arrays, f"convolution{n}") for n in range(N_CONVOLUTIONS)]
        n_units, n_shapes = len(first), len(patch)
        self.n_places = n_pooled(n_inputs(header.frontend) // STACK)
        wanted = [
            (n_shapes, STACK * PATCH),
            (n_units, self.n_places * n_shapes + 1),
            (header.n_classes, n_units),
            *len(blocks) * [(n_units, CONTEXT * n_units)],
            *N_CONVOLUTIONS * [(n_shapes, CONTEXT**2 * n_shapes)],
        ]
        layers = patch, first, output, *blocks, *convolutions
        if [layer["weights"].shape for layer in layers] != wanted:
            raise ValueError("its layers do not fit one another")
        if len(set(self.vocabulary)) < len(self.vocabulary):
            raise ValueError("its vocabulary has a word twice")
        reliable = tuple(word for word in self.vocabulary if word not in _UNRELIABLE)
        self.drawn_from = reliable if len(reliable) >= _LEAST_DRAWN else self.vocabulary
        self.patch, self.convolutions = patch, np.stack(convolutions)
        self.layers = first, np.stack(blocks), np.array(header.dilations), output

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Read a file from `train --words`, or the bundled one."""
        path = Path(path or BUNDLED)
        header, arrays = archive.load(path, WordsHeader, {VERSION: archive.as_stored})
        try:
            return cls(header, arrays)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelError(f"{path} is not a whole word recogniser: {error}") from error

    def save(self, path: Path) -> None:
        """Write the file."""
        archive.save(path, VERSION, self.header, self.arrays, mode=0o644)

    def draw(self) -> tuple[str, ...]:
        """A challenge: different words, from the operating system's secure random source."""
        return tuple(secrets.SystemRandom().sample(self.drawn_from, N_WORDS))

    def numbers(self, words: Sequence[str]) -> list[int]:
        """The places of `words` in the vocabulary."""
        if unknown := [word for word in words if word not in self.vocabulary]:
            raise ModelError(f"the recogniser knows {', '.join(self.vocabulary)}; not {unknown}")
        return [self.vocabulary.index(word) for word in words]


class PosteriorStream:
    """One stream's way through the network. Its state does not grow; it lags by DELAY steps."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._bands, self._layers = LevelledBands(recogniser.header.frontend), recogniser.layers
        first, blocks, dilations, _ = self._layers
        n_remembered = (CONTEXT - 1) * dilations.max() + 1
        self._history = np.zeros((len(blocks), n_remembered, len(first)), np.float32)
        self._patch, self._convolutions = recogniser.patch, recogniser.convolutions
        n_padded = (recogniser.n_places + CONTEXT - 1) * len(self._patch)
        self._past_shapes = np.zeros((N_CONVOLUTIONS, CONTEXT, n_padded), np.float32)
        self._n_steps = 0

    def push(self, pcm: Pcm) -> Floats:
        """Take in whole steps; return log posteriors (n_steps, n_classes), from the first step."""
        bands = self._bands.push(pcm)
        shapes = find_shapes(bands, self._patch)
        convolve(shapes, self._n_steps, self._past_shapes, self._convolutions)
        flat = shapes.reshape(len(shapes), shapes.shape[1] * shapes.shape[2])
        inputs = np.concatenate((flat, bands[:, -1:]), axis=1)
        scores = classify(inputs, self._n_steps, self._history, *self._layers)
        n_early = max(DELAY - self._n_steps, 0)
        self._n_steps += len(scores)
        return scores[n_early:]
