import numpy as np
import pytest

from streamver.io.archive import under
from streamver.models.voiceprint import VoiceprintStream
from streamver.scoring.measures import Measure

from ..voices import OWNER, RATE, visit, voice


def plain_voiceprint(arrays, bands, rounds=False):
    def layer(name, inputs):
        if rounds:  # to 16 bits, as the kernel does
            step = np.linalg.norm(inputs, axis=-1, keepdims=True) / 32_000
            inputs = np.rint(inputs / step) * step
        return inputs @ arrays[f"{name}/weights"].astype(float) + arrays[f"{name}/bias"]

    steps = layer("step", bands[: len(bands) // 4 * 4].reshape(-1, 4 * bands.shape[1])).clip(0)
    wide = layer("wide", layer("context", np.c_[steps[:-2], steps[1:-1], steps[2:]]).clip(0)).clip(
        0
    )
    voiceprint = layer("output", np.r_[wide.mean(0), np.sqrt(wide.var(0) + 1e-4)])
    return voiceprint / np.linalg.norm(voiceprint)


def test_the_streamed_voiceprint_is_the_networks_output(background):
    bands = background.frontend.frames(visit(OWNER)).bands
    stream = VoiceprintStream(background.network)
    assert not stream.current().any()
    for part in np.split(bands, [1, 6, 7, 100]):
        stream.push(part)
    rounded = {}
    for name, layer in background.network._asdict().items():
        rounded[f"{name}/weights"] = layer["weights"].T * layer["step"]
        rounded[f"{name}/bias"] = layer["bias"]
    np.testing.assert_allclose(stream.current(), plain_voiceprint(rounded, bands, True), atol=1e-3)
    assert stream.current() @ plain_voiceprint(under("voiceprint", background.arrays), bands) > 0.99


def test_the_score_is_t_normalised_over_the_cohort(verifier, background):
    engine, frames = verifier.engine, background.frontend.frames(visit(OWNER))
    profile, scorer = engine.profiler.profile(voice(OWNER)), engine.cohort.scorer
    online = engine.online_scorer(engine.gallery({"": profile}), RATE)
    online.push(visit(OWNER), last=True)
    last = [*iter(online.step, None)][-1]

    raw = np.zeros(1 + len(background.cohort))
    scorer.score(frames.features, [scorer.bank([profile.model, *background.cohort])], [raw])
    assert len(background.cohort) >= 100
    score = (raw[0] - raw[1:].mean()) / raw[1:].std()
    assert last.measures[0, Measure.T_SCORE] == pytest.approx(score, rel=1e-3)

    tree = background.tree
    found, weights = tree.align(frames.features, 3.0), tree.weights * (tree.left == 0)
    counts = np.bincount(found.nodes, found.shares, len(weights))
    occupancy = (counts / counts.sum() - weights) * (weights > 0) / np.sqrt(weights + 5e-4)
    voiceprint = plain_voiceprint(under("voiceprint", background.arrays), frames.bands)
    expected = {
        "cosine": voiceprint @ profile.wide.voiceprints[0],
        "tree_score": 3 * np.tanh((score - profile.z_norm[0]) / profile.z_norm[1] / 3),
        "occupancy": occupancy @ profile.wide.occupancy / np.linalg.norm(occupancy),
    }
    measures = {name.name.lower(): last.measures[0, name] for name in Measure}
    assert {name: measures[name] for name in expected} == pytest.approx(expected, abs=0.02)
    terms = engine.calibration.alone.weights.items()
    evidence = sum(w * np.prod([measures[name] for name in term.split("*")]) for term, w in terms)
    assert last.evidence[0] == pytest.approx(evidence)
