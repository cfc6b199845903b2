import csv
import shutil
import threading

import numpy as np
import pytest
import soundfile
from distributed import LocalCluster

from streamver import Settings, Verifier
from streamver.evaluation.metrics import Outcomes
from streamver.evaluation.run import run_trials
from streamver.evaluation.trials import TrialsError, read_trials
from streamver.io.audio import convert, read_file
from streamver.io.parallel import Workers, workers
from streamver.settings import ConfirmSettings

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, cli, decide, hiss, visit, voice

ROWS = [
    ("<b>ana", "0", "target"),
    ("<b>ana", "1", "nontarget"),
    ("<b>ana", "2", "nontarget"),
    ("mute", "0", "target"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trials")
    audio = {"enrol/<b>ana": voice(OWNER), "enrol/mute": hiss(9), "test/0": visit(OWNER, seconds=6)}
    audio |= {
        "test/1": visit(STRANGER, seconds=6),
        "test/2": np.r_[hiss(1.5), visit(COLLEAGUE, seconds=1)],
    }
    for name, pcm in audio.items():
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / f"{name}.wav", pcm, RATE)
    (folder / "trials.txt").write_text("".join(" ".join(row) + "\n" for row in ROWS))
    return folder


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def test_the_table_holds_what_the_daemon_would_publish(folder, verifier, tmp_path):
    done = cli("evaluate", folder, "--scores", tmp_path / "a.tsv", "--report", tmp_path)
    assert "mute is not enrolled: too little speech" in done.stderr
    rows = table(tmp_path / "a.tsv")
    assert [(row["speaker"], row["clip"], row["label"]) for row in rows] == ROWS
    for row in rows[:3]:
        update = decide(verifier, "ana", read_file(folder / "test" / f"{row['clip']}.wav"))
        assert (row["decision"], float(row["decided_at"])) == (update.decision, update.seconds)
    assert (rows[2]["score_1s"], rows[2]["score_3s"]) == ("", rows[2]["score_6s"])
    assert (rows[3]["decision"], rows[3]["evidence_6s"]) == ("undecided", "")
    assert rows[0]["evidence_3s"] != rows[0]["evidence_6s"]
    page = (tmp_path / "index.html").read_text()
    assert (page.count("<svg"), "Cllr" in page, " src=" in page) == (3, True, False)

    shutil.copy(tmp_path / "a.tsv", other := tmp_path / "<i>$b^$.tsv")
    assert cli("compare", tmp_path / "a.tsv", other, "--report", tmp_path).returncode == 0
    page = (tmp_path / "index.html").read_text()
    assert ("the 0 of" in page, "<i>" in page) == (True, False)


def test_unlabelled_trials_get_scores_only(folder, tmp_path):
    (listing := tmp_path / "list.txt").write_text("<b>ana 0\n")
    assert cli("evaluate", listing, "--audio", folder).returncode == 2
    assert (
        cli("evaluate", listing, "--audio", folder, "--scores", tmp_path / "a.tsv").returncode == 0
    )
    assert table(tmp_path / "a.tsv")[0]["decision"] == "accept"


def test_kaldi_and_voxceleb_lists(folder, tmp_path, monkeypatch):
    (listing := tmp_path / "veri_test.txt").write_bytes(
        b"\xef\xbb\xbf1 test/0.wav test/1.wav\r\n\r\n0\ttest/0.wav\ttest/2.wav\t\r\n"
    )
    found = read_trials(listing, folder)
    assert [trial.is_target for trial in found.trials] == [True, False]
    assert found.enrolments == {"test/0.wav": (folder / "test/0.wav",)}

    (tmp_path / "trials").write_text("spk u2 target\n")
    (tmp_path / "spk2utt").write_text("spk u0 u1\n")
    (tmp_path / "wav.scp").write_text("".join(f"u{n} {folder}/test/{n}.wav\n" for n in range(3)))
    found = read_trials(tmp_path / "trials")
    assert (len(found.enrolments["spk"]), found.clips) == (2, {"u2": folder / "test/2.wav"})
    monkeypatch.chdir(folder)
    (tmp_path / "wav.scp").write_text("".join(f"u{n} test/{n}.wav\n" for n in range(3)))
    assert read_trials(tmp_path / "trials") == found
    (tmp_path / "wav.scp").write_text("u0 sox a.flac -t wav - |\n")
    with pytest.raises(TrialsError, match="only files are read"):
        read_trials(tmp_path / "trials")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no trials"),
        ("mute 0 maybe", "line 1"),
        ("mute 0\nmute 1 target", "labels some"),
        ("mute 9", "no audio for '9'"),
    ],
)
def test_a_bad_list_is_named(folder, tmp_path, text, cause):
    (tmp_path / "trials.txt").write_text(text)
    with pytest.raises(TrialsError, match=cause):
        read_trials(tmp_path, folder)


def test_nameless_trials_equal_the_apis(few_trials, tmp_path):
    trials, verifier = read_trials(few_trials).nameless(5), Verifier(tmp_path)
    for name, (path,) in trials.enrolments.items():
        verifier.enrol(name, read_file(path), RATE)
    results = run_trials(trials, Settings(), Workers())
    updates = [
        decide(verifier, None, read_file(trials.clips[result.trial.clip])) for result in results
    ]
    assert [(r.decision, r.named, r.decided_at) for r in results] == [
        (u.decision, u.speaker, u.seconds) for u in updates
    ]


def test_a_cluster_that_loses_a_worker_gives_the_same_results(trials):
    booth = read_trials(trials / "booth")
    with workers() as pool:
        local = run_trials(booth, Settings(), pool)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        workers(cluster.scheduler_address) as pool,
    ):
        victim, killed = cluster.workers[0].process.process, threading.Event()

        class Saboteur(Workers):
            def map(self, job, items, label):
                for result in pool.map(job, items, label):
                    if not killed.is_set():
                        killed.set()
                        victim._process.kill()
                    yield result

        remote = run_trials(booth, Settings(), Saboteur())
    assert killed.is_set()
    assert [result[:-1] for result in remote] == [result[:-1] for result in local]


# Floors just under the figures in docs/accuracy.md, so that a change which costs accuracy shows.
# They only guard against slipping back: that page lists the targets, several of which are missed.
OWNERS_ACCEPTED = {"books": 44, "porch": 51, "lobby": 20, "mismatch": 24, "booth": 83, "phones": 79}


def measure(trial_set, settings=None):
    with workers() as pool:
        outcomes = Outcomes(run_trials(trial_set, settings or Settings(), pool), 6.0)
    return {figure.name: figure.value for figure in outcomes.figures()}


def test_the_rate_holds_in_every_room(trials):
    """None of these voices is in the background or the cohort."""
    figures = {name: measure(read_trials(trials / name)) for name in OWNERS_ACCEPTED}
    for name, least in OWNERS_ACCEPTED.items():
        assert figures[name]["Strangers accepted"] <= 0.01, name
        assert figures[name]["Owners accepted"] >= least / 100, name
    assert np.mean([own["EER of the evidence at 3 s"] for own in figures.values()]) <= 0.086
    assert figures["books"]["EER of the evidence at 3 s"] <= 0.08
    assert figures["books"]["Median time to reject a stranger"] <= 2
    assert max(own["Median time to reject a stranger"] for own in figures.values()) <= 3


@pytest.mark.parametrize(("name", "with_site", "no_claim"), [("porch", 69, 18), ("booth", 92, 39)])
def test_the_rate_holds_with_a_site_and_with_no_claim(trials, name, with_site, no_claim):
    calibrated, nameless = (
        read_trials(trials / name, site=True),
        read_trials(trials / name).nameless(5),
    )
    for trial_set, least in ((calibrated, with_site), (nameless, no_claim)):
        figures = measure(trial_set)
        assert figures["Strangers accepted"] <= 0.01
        assert figures["Owners accepted"] >= least / 100
        assert figures["Owners misnamed"] < 0.01


def test_the_second_stage_holds_the_rate_at_a_real_shared_microphone(trials, campplus):
    settings = Settings(confirm=ConfirmSettings(model=campplus))
    figures = measure(read_trials(trials / "booth"), settings)
    assert figures["Strangers accepted"] <= 0.015
    assert figures["Owners accepted"] >= 0.92
    assert figures["Median time to accept an owner"] <= 2


@pytest.mark.parametrize("second_stage", [False, True])
def test_the_rate_holds_when_a_shared_microphone_is_narrow_band(
    trials, campplus, tmp_path, second_stage
):
    narrow = shutil.copytree(trials / "booth", tmp_path / "narrow")
    for path in narrow.rglob("*.wav"):
        soundfile.write(path, convert(read_file(path), RATE, 8000), 8000)
    settings = Settings(confirm=ConfirmSettings(model=campplus) if second_stage else None)
    figures = measure(read_trials(narrow), settings)
    assert figures["Strangers accepted"] <= 0.015
    assert figures["Owners accepted"] >= 0.6


@pytest.mark.parametrize(
    ("name", "alone", "with_site"),
    [
        ("children", 0.01, 0.01),
        *((own, 0.03, 0.015) for own in ("doubled", "swapped", "slowed", "television")),
    ],
)
def test_the_rate_holds_when_everyone_at_a_door_shares_something_unusual(
    trials, name, alone, with_site
):
    for site, most in ((False, alone), (True, with_site)):
        outcomes = Outcomes(
            run_trials(read_trials(trials / name, site=site), Settings(), Workers()), 6.0
        )
        figures = {figure.name: figure.value for figure in outcomes.figures()}
        assert figures["Strangers accepted"] <= most


def test_the_second_stage_holds_the_rate_when_a_sender_doubles_samples(trials, campplus):
    settings = Settings(confirm=ConfirmSettings(model=campplus))
    assert measure(read_trials(trials / "doubled"), settings)["Strangers accepted"] <= 0.03
