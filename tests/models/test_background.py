from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamver import ModelError, Verifier
from streamver.models.background import BUNDLED, Background

from ..voices import RATE


@given(place=st.floats(0, 1, exclude_max=True), near_end=st.booleans(), truncate=st.booleans())
def test_a_damaged_model_is_refused_or_unchanged(scratch, background, place, near_end, truncate):
    data = bytearray(BUNDLED.read_bytes())
    at = len(data) - 1 - int(place * (2000 if near_end else len(data)))
    data[at] ^= 0x55
    scratch.write_bytes(data[:at] if truncate else data)
    with suppress(ModelError):
        assert Background.load(scratch).fingerprint == background.fingerprint


def test_models_that_would_mislead_are_refused(scratch, background, monkeypatch):
    changes = {
        "tree/left": np.full(len(background.tree.left), 5000),
        "tree/means": np.full_like(background.tree.means, np.nan),
        "frontend/scale": np.ones(3),
    }
    changes |= {
        name: array[:-1]
        for name, array in background.arrays.items()
        if array.ndim and name not in changes
    }
    del changes["eigenchannels/directions"]  # any number of them will do
    cut_short = [(name, own[..., :-1]) for name, own in background.arrays.items() if own.ndim > 1]
    for name, array in [*changes.items(), *cut_short]:
        Background(background.header, background.arrays | {name: array}).save(scratch)
        with pytest.raises(ModelError):
            Background.load(scratch)
    with scratch.open("wb") as file:
        np.savez(file, version=1, header=np.array([print], object))
    with pytest.raises(ModelError, match="not a streamver model"):
        Background.load(scratch)
    with monkeypatch.context() as patch:
        patch.setattr("streamver.models.background.VERSION", 3)
        background.save(scratch)
    with pytest.raises(ModelError, match="upgrade"):
        Background.load(scratch)


def test_the_bundled_model_is_small_and_credits_its_data(background):
    assert BUNDLED.stat().st_size <= 15_000_000
    assert "LibriSpeech" in background.header.credits


def test_editing_a_constant_voids_the_calibration(scratch, background, store):
    edited = replace(background.header.constants, score_limit=4.0)
    Background(replace(background.header, constants=edited), background.arrays).save(scratch)
    with pytest.raises(ModelError, match="measured with another model"):
        Verifier(store, background=scratch).attempt("ana", RATE)
