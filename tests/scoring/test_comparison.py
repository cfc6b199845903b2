import numpy as np
import pytest

from streamver.archive import under
from streamver.scoring.comparison import setting_of
from streamver.scoring.voiceprint import VoiceprintStream

from ..voices import OWNER, visit, voice


def plain_voiceprint(arrays, bands):
    def layer(name, inputs):
        return inputs @ arrays[f"{name}/weights"].astype(float) + arrays[f"{name}/bias"]

    steps = layer("step", bands[: len(bands) // 4 * 4].reshape(-1, 4 * bands.shape[1])).clip(0)
    wide = layer("wide", layer("context", np.c_[steps[:-2], steps[1:-1], steps[2:]]).clip(0)).clip(
        0
    )
    voiceprint = layer("output", np.r_[wide.mean(0), np.sqrt(wide.var(0) + 1e-4)])
    return voiceprint / np.linalg.norm(voiceprint)


def test_the_streamed_voiceprint_is_the_networks_output(verifier, background):
    bands = background.frontend.frames(visit(OWNER)).bands
    stream = VoiceprintStream(verifier.judge.engine._network)
    assert not stream.current().any()
    for part in np.split(bands, [1, 6, 7, 100]):
        stream.push(part)
    rounded = {}
    for name, layer in verifier.judge.engine._network._asdict().items():
        rounded[f"{name}/weights"] = layer["weights"].T * layer["step"]
        rounded[f"{name}/bias"] = layer["bias"]
    np.testing.assert_allclose(stream.current(), plain_voiceprint(rounded, bands), atol=1e-3)
    assert stream.current() @ plain_voiceprint(under("voiceprint", background.arrays), bands) > 0.99


def test_the_score_is_t_normalised_over_the_cohort(verifier, background):
    engine, frames = verifier.judge.engine, background.frontend.frames(visit(OWNER))
    profile = verifier.judge.profile([voice(OWNER)])
    comparison = engine.compare(engine.lineup([profile]))
    comparison.push(frames)

    raw = np.zeros(1 + len(background.cohort))
    engine.scorer.score(
        frames.features, [engine.scorer.panel([profile.model, *background.cohort])], [raw]
    )
    voiceprint = plain_voiceprint(under("voiceprint", background.arrays), frames.bands)
    assert len(background.cohort) >= 100
    (score,), (likeness,) = comparison.measure(1.0, 0.0)
    assert score == pytest.approx((raw[0] - raw[1:].mean()) / raw[1:].std())

    tree = background.tree
    found, weights = tree.align(frames.features, 3.0), tree.weights * (tree.left == 0)
    counts = np.bincount(found.nodes, found.shares, len(weights))
    setting = (counts / counts.sum() - weights) * (weights > 0) / np.sqrt(weights + 5e-4)
    setting /= np.linalg.norm(setting)
    np.testing.assert_allclose(
        setting_of(counts.astype("f4"), len(frames.features), weights), setting, atol=1e-5
    )
    normalised = (score - profile.impostors[0]) / profile.impostors[1]
    expected = voiceprint @ profile.voiceprint + 0.3 * np.tanh(normalised / 3)
    expected -= 0.57 * profile.steadiness + 0.21 * setting @ profile.setting
    assert likeness == pytest.approx(expected, abs=0.02)
