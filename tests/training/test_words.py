"""`streamver train --words`, at a tiny size."""

import shutil

import numpy as np
import pytest
import soundfile

from streamver import AudioError
from streamver.dsp.levelling import LevelledBands
from streamver.models.recogniser import DELAY, PosteriorStream, Recogniser
from streamver.training.variation import varied
from streamver.training.words import choose_vocabulary, read_takes

from ..voices import OWNER, RATE, cli, hiss, visit

torch = pytest.importorskip("torch")
training = pytest.importorskip("streamver.training.word_network")
muon = pytest.importorskip("streamver.training.muon")

COLUMNS = "speaker\tstart\tend\tword\n"


def test_a_recogniser_is_trained_from_real_words(corpus, tmp_path):
    for part, count in ("words", 12), ("background", 2):
        for speaker in sorted((corpus / part).iterdir())[:count]:
            shutil.copytree(speaker, tmp_path / part / speaker.name, copy_function=shutil.copyfile)
    shutil.copyfile(corpus / "words.tsv", tmp_path / "words.tsv")
    (tmp_path / "credits").write_text("Thanks")
    options = "--words", tmp_path / "words", "--word-steps", 20, "--credits", tmp_path / "credits"
    done = cli("train", tmp_path / "background", *options, "--out", tmp_path / "words.npz")
    assert done.returncode == 0, done.stderr
    recogniser = Recogniser.load(tmp_path / "words.npz")
    assert "happy" in recogniser.vocabulary
    assert recogniser.header.credits == "Thanks"
    assert np.isfinite(PosteriorStream(recogniser).push(visit(OWNER, seconds=1))).all()


def test_the_kernels_compute_what_pytorch_does():
    torch.manual_seed(0)
    header, pcm = Recogniser.load().header, visit(OWNER, seconds=2)
    inputs = torch.from_numpy(LevelledBands(header.frontend).push(pcm))[None]
    trainee = training.WordTrainee(inputs.shape[2], header.n_classes)
    with torch.no_grad():
        for _ in range(100):  # until the normalisation has its statistics
            trainee(inputs)
        expected = trainee.eval()(inputs)[0].log_softmax(1).numpy()
    found = PosteriorStream(Recogniser(header, trainee.arrays())).push(pcm)
    np.testing.assert_allclose(found, expected[DELAY:], atol=0.2)


def test_muon_evens_out_the_singular_values_and_keeps_the_directions():
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(8, 20)), False)
    found = muon.orthogonalised(torch.from_numpy(left * np.geomspace(1, 30, 8) @ right))
    np.testing.assert_allclose(left.T @ found.numpy() @ right.T, np.eye(8), atol=0.35)


def test_labels_stay_with_their_sounds_when_the_pace_changes():
    labels = np.tile(np.arange(120) // 20 % 2, (16, 1))
    inputs = np.repeat(labels[:, :, None] * 100 - 50, 161, axis=2).astype(np.float32)
    changed, its_labels = varied(inputs, labels, np.random.default_rng(0))
    assert (its_labels != labels[:, : its_labels.shape[1]]).mean() > 0.1
    assert ((changed.mean(2) > 0) == its_labels).mean() > 0.95


@pytest.fixture
def folder(tmp_path):
    """A second of speech, and then one of noise."""
    (tmp_path / "words" / "ana").mkdir(parents=True)
    pcm = np.r_[visit(OWNER, seconds=1), hiss(1)]
    soundfile.write(tmp_path / "words" / "ana" / "1.wav", pcm, RATE)
    return tmp_path / "words"


def test_takes_without_a_word_are_left_out_and_too_few_words_refused(folder):
    rows = (
        "ana\t0\t1\tgood\nana\t1\t2\tnoise\nana\t5\t6\tlate\nana\t1\tnan\tnan\nbo\t0\t1\tabsent\n"
    )
    folder.with_suffix(".tsv").write_text(COLUMNS + rows)
    takes = read_takes(folder, RATE)
    assert [take.word for take in takes] == ["good"]
    with pytest.raises(AudioError, match=r"or more common words, but found \['good'\]"):
        choose_vocabulary(takes)


@pytest.mark.parametrize("table", [None, "who\twhat\nana\tup\n", COLUMNS + "ana\tsoon\t1\tup\n"])
def test_a_missing_or_malformed_table_is_named(folder, table):
    if table:
        folder.with_suffix(".tsv").write_text(table)
    with pytest.raises(AudioError, match=r"words\.tsv"):
        read_takes(folder, RATE)
