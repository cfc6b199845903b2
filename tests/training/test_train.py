"""`streamver train`, end to end, on real speech and at a small size."""

import shutil

import numpy as np
import pytest
from distributed import LocalCluster

from streamver import ModelError, SettingsError, Verifier
from streamver.io.audio import audio_files, read_file
from streamver.models.background import Background
from streamver.training.channels import ChannelFactory
from streamver.training.corpus import find_talkers
from streamver.training.faults import VOICE_PRESERVING, wrong_rate
from streamver.training.trials import hold_out

from ..voices import OWNER, RATE, ROOT, cli, decide, voice

SMALL = """[model]
leaves = 16
cohort = 10
eigenchannels = 3
voiceprint_steps = {}
calibration_doors = {}
"""


def train(corpus, folder, settings, *options, name="model"):
    (config := folder / f"{name}.toml").write_text(settings)
    done = cli("train", corpus, "--config", config, "--out", folder / f"{name}.npz", *options)
    assert done.returncode == 0, done.stderr
    return config, folder / f"{name}.npz"


def test_the_same_seed_gives_the_same_model_here_and_on_a_cluster(small_corpus, tmp_path):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings = SMALL.format(0, 0)
    with LocalCluster(n_workers=2, **options) as cluster:
        _, remote = train(
            small_corpus, tmp_path, settings, "--cluster", cluster.scheduler_address, name="far"
        )
    _, local = train(small_corpus, tmp_path, settings)
    assert Background.load(local).fingerprint == Background.load(remote).fingerprint
    verifier = Verifier(tmp_path / "store", background=local)
    verifier.enrol("ana", voice(OWNER), RATE)
    with pytest.raises(ModelError, match="did not calibrate"):
        verifier.attempt("ana", RATE)


def test_a_voiceprint_is_trained_with_the_rest(corpus, few_trials, tmp_path):
    pytest.importorskip("torch")
    for speaker in sorted((corpus / "words").iterdir())[:5]:
        shutil.copytree(speaker, tmp_path / "extra" / speaker.name, copy_function=shutil.copyfile)
    for speaker in sorted((corpus / "background").iterdir())[::55]:
        shutil.copytree(speaker, tmp_path / "corpus" / speaker.name, copy_function=shutil.copyfile)
    _, model = train(
        tmp_path / "corpus", tmp_path, SMALL.format(90, 0), "--extra", tmp_path / "extra"
    )
    engine = Verifier(tmp_path, background=model).engine
    halves = [np.array_split(read_file(path), 2) for path in audio_files(few_trials / "enrol")[::4]]
    first, second = (
        np.array([engine.profiler.profile(pcm).wide.voiceprints[0] for pcm in own])
        for own in zip(*halves, strict=True)
    )
    assert np.mean((first @ second.T).argmax(1) == np.arange(len(first))) > 0.7


def test_a_trained_model_decides_at_the_rates_that_its_data_supports(corpus, few_trials, tmp_path):
    speakers = sorted(
        (corpus / "background").iterdir(),
        key=lambda folder: sum(f.stat().st_size for f in folder.iterdir()),
    )
    for speaker in speakers[-165:-115] + speakers[-100:-85]:
        shutil.copytree(speaker, tmp_path / "corpus" / speaker.name, copy_function=shutil.copyfile)
    extras = "--rooms", corpus / "rooms", "--noise", corpus / "noise"
    config, model = train(tmp_path / "corpus", tmp_path, SMALL.format(0, 40), *extras)
    config.write_text("[decision]\nfalse_accept_rate = 0.05")
    verifier = Verifier(tmp_path / "store", config=config, background=model)
    rows = [line.split() for line in (few_trials / "trials.txt").read_text().splitlines()]
    verifier.enrol("ana", read_file(few_trials / "enrol" / f"{rows[0][0]}.wav"), RATE)
    clips = {label: clip for name, clip, label in rows if name == rows[0][0]}
    owner, stranger = (
        decide(verifier, "ana", read_file(few_trials / "test" / f"{clips[label]}.wav"))
        for label in ("target", "nontarget")
    )
    assert (owner.reason != "mismatch", stranger.decision) == (True, "reject")
    assert owner.evidence > 0 > stranger.evidence
    config.write_text("[decision]\nfalse_accept_rate = 0.001")
    with pytest.raises(SettingsError, match="cannot support"):
        Verifier(tmp_path / "store", config=config, background=model).attempt("ana", RATE)


@pytest.mark.parametrize(
    ("paper", "changes"),
    [
        ("thesis", {"2048": "64"}),
        ("isip", {'"mfcc" ': '"plp" '}),
        ("isip", {'speaker = "gmm"': 'speaker = "ivm"', "cohort = 20": "cohort = 4"}),
    ],
)
def test_the_papers_systems_train_and_evaluate_but_do_not_decide(
    small_corpus, few_trials, tmp_path, paper, changes
):
    settings = (ROOT / "configs" / f"{paper}.toml").read_text()
    for old, new in changes.items():
        settings = settings.replace(old, new)
    config, model = train(small_corpus, tmp_path, settings)
    done = cli("evaluate", few_trials, "--config", config, "--background", model)
    assert "no decisions" in done.stderr
    assert float(done.stdout.partition("%")[0].split()[-1]) < 35
    config.write_text(f'background = "{model}"\n{settings}\n[doors.front]')
    refused = cli("--config", config, name="streamverd")
    assert (refused.returncode, "cannot decide" in refused.stderr) == (2, True)


def test_simulated_doors_differ_widely_and_stay_in_range():
    rng, factory = np.random.default_rng(0), ChannelFactory(RATE)
    doors = [factory.draw(rng, 0) for _ in range(30)]
    heard = np.array([door.record(voice(OWNER)[:RATE] / np.float32(32768), rng) for door in doors])
    assert np.abs(heard).max() <= 1
    assert np.ptp(20 * np.log10(heard.std(1))) > 15
    assert np.ptp([20 * np.log10(door.noise.std()) for door in doors]) > 20


@pytest.mark.parametrize("family", [*VOICE_PRESERVING, wrong_rate])
def test_every_fault_changes_the_audio_and_leaves_it_finite(family):
    rng, speech = np.random.default_rng(0), voice(OWNER)[:RATE] / np.float32(32768)
    for _ in range(8):
        heard = family(RATE, rng)(speech, rng)
        assert np.isfinite(heard).all()
        assert 0.5 < len(heard) / RATE < 1.7
        assert heard.any()
        assert not np.array_equal(heard, speech)


def test_children_are_known_by_their_folders_and_held_out_like_the_rest(corpus):
    talkers = find_talkers(corpus / "background")
    children = {talker.files[0].parent for talker in talkers if talker.is_child}
    assert children == set((corpus / "background").glob("?-c*"))
    assert (
        0.25
        < np.mean([talker in hold_out(talkers)[1] for talker in talkers if talker.is_child])
        < 0.4
    )
