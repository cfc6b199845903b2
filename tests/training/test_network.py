import numpy as np
import pytest

from streamver.models.voiceprint import Network, VoiceprintStream
from streamver.training.material import BAND_STEP, CROP_FRAMES

torch = pytest.importorskip("torch")
training = pytest.importorskip("streamver.training.network")


def test_the_kernel_computes_what_pytorch_does():
    torch.manual_seed(0)
    trainee, crops = training.Trainee(8), torch.randn(16, 40, 8)
    for _ in range(200):  # until the normalisation has its statistics
        trainee(crops)
    stream = VoiceprintStream(Network.from_arrays(trainee.eval().arrays()))
    stream.push(crops[0].numpy())
    assert stream.current() @ trainee(crops)[0].detach().numpy() > 0.995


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
    network = Network.from_arrays(training.train_network(crops, speakers, 100, 80, rng))
    first, second = (np.array([voiceprint(speaker) for speaker in range(6)]) for _ in range(2))
    assert (first @ second.T).argmax(1).tolist() == list(range(6))
