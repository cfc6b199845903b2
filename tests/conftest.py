import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from streamver import Verifier
from streamver.io.audio import as_wav, audio_files, convert, read_start
from streamver.models.background import Background

from .voices import COLLEAGUE, OWNER, RATE, voice

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip means that something is broken."""
    report = yield
    if report.skipped and os.environ.get("STREAMVER_NO_SKIPS"):
        report.outcome = "failed"
    return report


def _from_environment(name):
    if name not in os.environ:
        pytest.skip(f"{name} is not set")
    return Path(os.environ[name])


@pytest.fixture(scope="session")
def corpus():
    """Real speech: background/, rooms/ and noise/."""
    return _from_environment("STREAMVER_CORPUS")


@pytest.fixture(scope="session")
def trials():
    """One folder of trials per condition."""
    return _from_environment("STREAMVER_TRIALS")


@pytest.fixture(scope="session")
def formats():
    """Other projects' audio files."""
    return _from_environment("STREAMVER_FORMATS")


@pytest.fixture(scope="session")
def campplus():
    return _from_environment("STREAMVER_CAMPPLUS")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_users_files(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "empty.toml").touch()
    os.environ.update(XDG_DATA_HOME=str(home), STREAMVER_CONFIG=str(home / "empty.toml"))


@pytest.fixture(scope="session")
def background():
    return Background.load()


@pytest.fixture(scope="session")
def verifier(tmp_path_factory):
    """Knows ana and ben. Tests that change the store use `store` instead."""
    verifier = Verifier(tmp_path_factory.mktemp("voices"))
    verifier.enrol("ana", voice(OWNER), RATE)
    verifier.enrol("ben", voice(COLLEAGUE), RATE)
    return verifier


@pytest.fixture
def store(verifier, tmp_path):
    return shutil.copytree(verifier.store.root, tmp_path / "store")


@pytest.fixture(scope="session")
def frames(background):
    """Features of two voices."""
    return {name: background.frontend.frames(voice(name)).features for name in (OWNER, COLLEAGUE)}


@pytest.fixture(scope="session")
def small_corpus(corpus, tmp_path_factory):
    """Every 14th speaker of the corpus, decoded once and cut to half a minute a file."""
    folder = tmp_path_factory.mktemp("corpus")
    for speaker in sorted((corpus / "background").iterdir())[::14]:
        (folder / speaker.name).mkdir()
        for file in audio_files(speaker):
            (folder / speaker.name / f"{file.stem}.wav").write_bytes(
                as_wav(convert(*read_start(file, 30)))
            )
    return folder


@pytest.fixture(scope="session")
def few_trials(trials, tmp_path_factory):
    """The trials of `phones` among five women."""
    folder = tmp_path_factory.mktemp("trials")
    rows = [line.split() for line in (trials / "phones" / "trials.txt").read_text().splitlines()]
    names = sorted({name for name, _, _ in rows})[:5]
    clips = {clip for name, clip, label in rows if name in names and label == "target"}
    kept = [row for row in rows if row[0] in names and row[1] in clips]
    (folder / "trials.txt").write_text("".join(" ".join(row) + "\n" for row in kept))
    for part in ("enrol", "test"):
        (folder / part).symlink_to(trials / "phones" / part)
    return folder


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "file"
