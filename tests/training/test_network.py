import numpy as np
import pytest

from streamver.models.voiceprint import Network, VoiceprintStream
from streamver.training.network import BAND_STEP, CROP_FRAMES, Parameter, Trainee, train_network


def test_every_gradient_matches_a_finite_difference():
    rng = np.random.default_rng(0)
    trainee, crops = Trainee(8, 5, rng), rng.normal(size=(16, 40, 8)).astype("f4")
    speakers = rng.integers(5, size=16)
    trainee.learn(crops, speakers)
    for parameter, gradient in [(p, p.gradient.copy()) for p in trainee.parameters]:
        # A float32 loss is rounded by about 1e-6, differently for each number of BLAS threads.
        size = max(2e-3, 1e-4 / np.linalg.norm(gradient))
        step, losses = size * gradient / np.linalg.norm(gradient), []
        for move in (step, -2 * step):
            parameter.value += move
            losses.append(trainee.learn(crops, speakers))
        parameter.value += step
        assert (losses[0] - losses[1]) / (2 * size) == pytest.approx(
            np.linalg.norm(gradient), rel=0.05
        )


def test_adams_first_step_is_the_learning_rate_against_the_gradient():
    parameter = Parameter(np.zeros(2))
    parameter.gradient = np.array([5, -0.01], "f4")
    parameter.descend(0.1, 1)
    assert parameter.value == pytest.approx([-0.1, 0.1], rel=1e-3)


def test_the_exported_network_tells_its_speakers_apart():
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.3, 3, (6, 8))

    def speak(speaker):
        return rng.normal(0, spreads[speaker], (CROP_FRAMES, 8)).astype("f4")

    def voiceprint(speaker):
        stream = VoiceprintStream(network)
        stream.push(speak(speaker))
        return stream.current()

    speakers = np.arange(120) % 6
    crops = [(speak(speaker) / BAND_STEP).astype(np.int8) for speaker in speakers]
    network = Network.from_arrays(train_network(crops, speakers, 80, rng))
    first, second = (np.array([voiceprint(speaker) for speaker in range(6)]) for _ in range(2))
    assert (first @ second.T).argmax(1).tolist() == list(range(6))
