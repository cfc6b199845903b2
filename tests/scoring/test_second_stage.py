import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from streamver import ModelError, Verifier
from streamver.evaluation.run import run_trials
from streamver.evaluation.trials import read_trials
from streamver.io.audio import read_file
from streamver.io.parallel import Workers
from streamver.models.embedder import Embedder
from streamver.settings import ConfirmSettings, Settings

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, cli, decide, hiss, visit


def toy_model(path, input_name="feats", operation="ReduceL2", **metadata):
    """Pools each band over time: a model with the right shape and no training."""
    node = helper.make_node(operation, [input_name], ["embs"], axes=[1], keepdims=0)
    bands = helper.make_tensor_value_info(input_name, TensorProto.FLOAT, ["B", "T", 80])
    pooled = helper.make_tensor_value_info("embs", TensorProto.FLOAT, ["B", 80])
    graph = helper.make_graph([node], "toy", [bands], [pooled])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def plain_filter_banks(samples, window):
    """Kaldi's recipe, written out."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    frames = frames - frames.mean(1, keepdims=True)
    frames = frames - 0.97 * np.c_[frames[:, :1], frames[:, :-1]]
    mel = 1127 * np.log1p(np.r_[20, 8000, np.arange(257) * RATE / 512] / 700)
    edges = np.linspace(*mel[:2], 82)
    triangles = (1 - np.abs(mel[2:, None] - edges[1:-1]) / (edges[1] - edges[0])).clip(0)
    bands = np.log(
        (np.abs(np.fft.rfft(frames * window, 512)) ** 2 @ triangles).clip(np.finfo("f4").eps)
    )
    return bands - bands.mean(0)


@pytest.mark.parametrize(
    ("model", "window", "scale"),
    [
        ({"input_name": "feats"}, np.hamming(400), 1),
        ({"input_name": "feature"}, np.hanning(400) ** 0.85, 1 / 32768),
        (
            {"input_name": "x", "framework": "3d-speaker", "sample_rate": "16000"},
            np.hanning(400) ** 0.85,
            1 / 32768,
        ),
    ],
)
def test_each_makers_model_gets_the_input_that_it_was_trained_on(tmp_path, model, window, scale):
    pcm = visit(OWNER, seconds=2)
    found = Embedder(toy_model(tmp_path / "m.onnx", **model)).features(pcm)
    np.testing.assert_allclose(found, plain_filter_banks(pcm * float(scale), window), atol=0.02)


def test_a_missing_damaged_foreign_or_uncalibrated_model_fails_closed(tmp_path, store):
    (tmp_path / "damaged.onnx").write_bytes(b"nonsense")
    causes = {
        tmp_path / "missing.onnx": "does not exist",
        tmp_path / "damaged.onnx": "cannot load",
        toy_model(tmp_path / "nemo.onnx", framework="nemo"): "not a 16 kHz WeSpeaker",
        toy_model(tmp_path / "nan.onnx", operation="ReduceProd"): "no usable embedding",
        toy_model(tmp_path / "campplus.onnx"): "is not calibrated",
    }
    for model, cause in causes.items():
        with pytest.raises(ModelError, match=cause):
            Verifier(store, settings=Settings(confirm=ConfirmSettings(model=model)))


@pytest.fixture
def confirming(campplus, store, tmp_path):
    """The store's speakers were enrolled without it, and the file's name says nothing."""
    model = shutil.copy(campplus, tmp_path / "anything.bin")
    return Verifier(store, settings=Settings(confirm=ConfirmSettings(model=model)))


def test_an_accept_needs_the_models_word_and_a_clear_stranger_does_not(confirming):
    for speaking, name, decision, n_rescorings in (
        (OWNER, "ana", "accept", 1),
        (COLLEAGUE, "ana", "reject", 0),
    ):
        attempt, asked = confirming.attempt(name, RATE), 0
        attempt.push(visit(speaking), last=True)
        while (list(attempt.updates()), attempt.rescoring)[1]:
            assert attempt.latest.decision is None
            list(attempt.updates(attempt.rescoring.evidence()))
            asked += 1
        assert (attempt.latest.decision, asked) == (decision, n_rescorings)
        assert attempt.latest == decide(confirming, name, visit(speaking))
    assert decide(confirming, None, visit(COLLEAGUE)).speaker == "ben"
    assert decide(confirming, None, visit(STRANGER)).decision == "reject"


def test_a_model_that_disagrees_or_fails_opens_nothing(confirming):
    attempt = confirming.attempt("ana", RATE)
    attempt.push(visit(OWNER), last=True)
    while (list(attempt.updates()), attempt.rescoring)[1]:
        list(attempt.updates(np.zeros(1)))
    assert attempt.latest.decision == "reject"

    attempt = confirming.attempt("ana", RATE)
    confirming.engine.second_stage.embed.__self__._input = "unheard of"
    for step in (lambda: attempt.feed(visit(OWNER)), attempt.finish):
        with pytest.raises(ModelError, match="failed"):
            step()


@pytest.mark.parametrize("speaking", [OWNER, STRANGER])
@pytest.mark.parametrize("seconds", [1.0, 1.7, 2.0])
def test_the_end_may_come_with_the_last_samples_or_after_them(confirming, speaking, seconds):
    pcm = visit(speaking, seconds=seconds) + hiss(seconds, 900)
    attempt = confirming.attempt("ana", RATE)
    attempt.push(pcm, last=True)
    assert attempt.finish() == decide(confirming, "ana", pcm)


def test_evaluation_gives_what_the_api_would(confirming, few_trials, tmp_path):
    trials = read_trials(few_trials)
    results = run_trials(trials, confirming.settings, Workers())
    alone = {}
    for name, (path,) in trials.enrolments.items():  # judged as if nobody else were enrolled
        alone[name] = Verifier(
            tmp_path / name, settings=confirming.settings, engine=confirming.engine
        )
        alone[name].enrol(name, read_file(path), RATE)
    for result in results[::7]:
        (name,) = result.trial.speakers
        update = decide(alone[name], name, read_file(trials.clips[result.trial.clip]))
        assert (result.decision, result.decided_at) == (update.decision, update.seconds)
    assert np.mean([(r.decision == "accept") == r.trial.is_target for r in results]) > 0.95


def test_any_other_model_can_be_calibrated(corpus, store, tmp_path):
    toy_model(tmp_path / "toy.onnx")
    (config := tmp_path / "c.toml").write_text(
        '[decision]\nfalse_accept_rate = 0.05\n[confirm]\nmodel = "toy.onnx"\n'
    )
    done = cli(
        "calibrate-model",
        corpus / "background",
        "--config",
        config,
        "--doors",
        4,
        "--out",
        tmp_path / "toy.json",
    )
    assert done.returncode == 0, done.stderr
    config.write_text(config.read_text() + 'calibration = "toy.json"')
    assert decide(Verifier(store, config=config), "ana", visit(COLLEAGUE)).decision == "reject"
    calibration = json.loads((tmp_path / "toy.json").read_text())
    (tmp_path / "toy.json").write_text(json.dumps(calibration | {"background": "another"}))
    with pytest.raises(ModelError, match="another background"):
        Verifier(store, config=config)


def test_a_runtime_that_pools_differently_is_noticed(campplus, store, tmp_path):
    """onnxruntime before 1.29 counts the padding of a part-filled window."""
    model = onnx.load(campplus)
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            padding = next(own for own in node.attribute if own.name == "pads")
            rounding = next(own for own in node.attribute if own.name == "ceil_mode")
            padding.ints[1], rounding.i = 99, 0
    onnx.save(model, path := tmp_path / "padded.onnx")
    with pytest.raises(ModelError, match="pools"):
        Verifier(store, settings=Settings(confirm=ConfirmSettings(model=path)))
