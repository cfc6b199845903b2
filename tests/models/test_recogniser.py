import numpy as np
import pytest
from msgspec.structs import replace

from streamver import ModelError
from streamver.dsp.levelling import LevelledBands
from streamver.io import archive
from streamver.models import background
from streamver.models.recogniser import (
    BUNDLED,
    DELAY,
    N_CONVOLUTIONS,
    N_WORDS,
    VERSION,
    PosteriorStream,
    Recogniser,
)

from ..voices import OWNER, visit


@pytest.fixture(scope="module")
def recogniser():
    return Recogniser.load()


def plain_posteriors(recogniser, inputs):
    def layer(name, values):
        weights = recogniser.arrays[f"{name}/weights"].astype(float)
        step = np.abs(weights).max(0) / 127 + 1e-12  # rounded to 8 bits, as the kernel's are
        return values @ (np.rint(weights / step) * step) + recogniser.arrays[f"{name}/bias"]

    frames = inputs[:, :-1].reshape(len(inputs), 4, 40)
    patches = [frames[:, :, at : at + 8].reshape(len(inputs), -1) for at in range(0, 32, 2)]
    found = [layer("patch", own).clip(0) for own in patches]
    shapes = np.add(found[::2], found[1::2]).swapaxes(0, 1)
    for n in range(N_CONVOLUTIONS):
        padded = np.pad(shapes, [(2, 0), (1, 1), (0, 0)])
        taps = [padded[t : t + len(shapes), p : p + 8] for t in range(3) for p in range(3)]
        shapes = shapes + layer(f"convolution{n}", np.concatenate(taps, axis=2)).clip(0)
    hidden = layer("first", np.c_[shapes.reshape(len(inputs), -1), inputs[:, -1]]).clip(0)
    for n, dilation in enumerate(recogniser.header.dilations):
        taps = [np.pad(hidden, [(k * dilation, 0), (0, 0)])[: len(hidden)] for k in (2, 1, 0)]
        hidden = hidden + layer(f"block{n}", np.hstack(taps)).clip(0)
    odds = np.exp(layer("output", hidden))
    return odds / odds.sum(1, keepdims=True)


def test_the_streamed_posteriors_are_the_networks_output(recogniser):
    pcm, stream = visit(OWNER, seconds=4), PosteriorStream(recogniser)
    found = np.concatenate([stream.push(part) for part in np.split(pcm, [640, 1920, 32_000])])
    expected = plain_posteriors(recogniser, LevelledBands(recogniser.header.frontend).push(pcm))
    np.testing.assert_allclose(np.exp(found), expected[DELAY:], atol=0.01)


def test_the_bundled_recogniser_is_small_and_credits_its_data(recogniser):
    assert BUNDLED.stat().st_size < 1_000_000
    assert "Speech Commands" in recogniser.header.credits


def test_a_challenge_is_different_words_and_any_word_may_come_anywhere(recogniser):
    drawn = [recogniser.draw() for _ in range(500)]
    assert {len(set(words)) for words in drawn} == {N_WORDS}
    assert all(set(place) == set(recogniser.drawn_from) for place in zip(*drawn, strict=True))
    assert len(set(drawn)) > 450
    assert set(recogniser.vocabulary) - set(recogniser.drawn_from) == {"cat", "down"}


def test_a_small_vocabulary_is_drawn_whole(recogniser):
    header = replace(recogniser.header, vocabulary=recogniser.vocabulary[:6])
    output = {name: own for name, own in recogniser.arrays.items() if name.startswith("output")}
    fewer = {name: own[..., : header.n_classes] for name, own in output.items()}
    assert Recogniser(header, recogniser.arrays | fewer).drawn_from == header.vocabulary


def test_a_missing_damaged_or_foreign_file_is_refused(recogniser, tmp_path):
    def changed(name, header=recogniser.header, **arrays):
        archive.save(tmp_path / name, VERSION, header, recogniser.arrays | arrays, mode=0o644)
        return tmp_path / name

    (tmp_path / "cut").write_bytes(BUNDLED.read_bytes()[:9999])
    header, words = recogniser.header, recogniser.vocabulary
    for path, cause in {
        tmp_path / "missing": "cannot read",
        tmp_path / "cut": "damaged",
        background.BUNDLED: "vocabulary",
        changed("fewer", replace(header, vocabulary=words[1:])): "do not fit",
        changed("twice", replace(header, vocabulary=(words[1], *words[1:]))): "a word twice",
        changed("deeper", replace(header, dilations=(*header.dilations, 1))): "not a whole",
        changed("nan", **{"output/bias": np.full(header.n_classes, np.nan)}): "not finite",
    }.items():
        with pytest.raises(ModelError, match=cause):
            Recogniser.load(path)
