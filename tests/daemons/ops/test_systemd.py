import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from streamver.daemons import service
from streamver.daemons.mqtt.outbox import Outbox
from streamver.daemons.ops.install import install

from streamver.settings import load_settings

from ...voices import ROOT, cli, program
from ..rig import require, until


@pytest.fixture
def notices(monkeypatch):
    """Stands where systemd would listen; returns what has been said since the last call."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.bind(f"\0{(name := uuid.uuid4().hex)}")
        link.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")

        def drain():
            try:
                return link.recv(999).decode() + "\n" + drain()
            except BlockingIOError:
                return ""

        yield drain


@pytest.mark.parametrize(
    "unit", [f"streamver{name}.service" for name in ("d", "-broker", "-mic@front", "-relay@front")]
)
def test_the_installed_units_are_valid_and_hardened(tmp_path, unit):
    install(tmp_path, second_stage=False)
    path = tmp_path / "etc/systemd/system" / unit
    analyse = require("systemd-analyze")
    for words in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=25"],
    ):
        done = subprocess.run([analyse, *words, path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    runs = "/usr/sbin/mosquitto" if "broker" in unit else program("streamver")
    assert f"ExecStart={runs}" in path.with_name(unit.replace("front", "")).read_text()


def test_installing_again_keeps_the_settings(tmp_path):
    cli("install", "--root", tmp_path, "--no-second-stage")
    config = tmp_path / "etc/streamver/config.toml"
    assert list(load_settings(config).doors) == ["front"]
    assert not load_settings(config.with_name("mic.toml")).doors
    assert (config.parent / "secrets").stat().st_mode & 0o077 == 0
    config.write_text("# mine")
    assert cli("install", "--root", tmp_path).returncode == 0  # these settings need no download
    assert config.read_text() == "# mine"


async def test_readiness_then_the_watchdog_then_a_clean_stop(site, notices):
    daemon = site.daemon()
    assert (await until(notices, 60)).startswith("READY=1")
    await until(lambda: "WATCHDOG=1\nSTATUS=1 ready" in notices())
    assert daemon.stop(signal.SIGTERM) == 0
    assert "STOPPING=1" in notices()


async def test_a_stuck_scorer_starves_the_watchdog(notices, monkeypatch):
    monkeypatch.setattr(service, "_STUCK_SECONDS", 0.1)
    daemon, release = service.Service(None), threading.Event()
    with ThreadPoolExecutor() as executor:
        daemon.session = SimpleNamespace(
            outbox=Outbox(None, None, executor, None, None, None), statuses={}
        )
        reporting = asyncio.create_task(daemon._report())
        daemon.session.outbox.rescore(SimpleNamespace(evidence=release.wait), lambda *_: None)
        await asyncio.sleep(0.3)
        notices()
        await asyncio.sleep(0.6)
        silent = notices()
        release.set()
        assert "WATCHDOG=1" in await until(notices)
        reporting.cancel()
    assert silent == ""


def test_what_root_enrols_belongs_to_the_stores_owner(tmp_path):
    from streamver import Verifier

    from ...voices import OWNER, RATE, voice

    owner = 12_345 if os.geteuid() == 0 else os.geteuid()
    os.chown(tmp_path, owner, -1)
    Verifier(tmp_path).enrol("ana", voice(OWNER), RATE)
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {owner}


def test_after_warming_up_no_attempt_compiles_anything(store, tmp_path):
    script = """
import sys
from numba.core import dispatcher
from streamver.daemons.loading import Setup
from tests.daemons.door.rig import door_of, reasons, speak
from tests.voices import OWNER, visit
verifier = Setup.load(sys.argv[1]).verifier
dispatcher.Dispatcher.compile = None
door, outlet = door_of(verifier)
door.claim(b"{}", 0)
speak(door, visit(OWNER, 1))
print(*reasons(outlet))
"""
    (config := tmp_path / "c.toml").write_text(f'store = "{store}"\n[doors.front]')
    assert subprocess.check_output([sys.executable, "-c", script, config], cwd=ROOT) == b"match\n"


@pytest.mark.parametrize(
    ("instance", "door"), [("back-door", "back-door"), (r"T\xc3\xbcr\x202", "Tür 2")]
)
def test_a_microphones_unit_names_the_door_as_the_settings_do(tmp_path, instance, door):
    assert "--door %i" in (ROOT / "systemd" / "streamver-mic@.service").read_text()
    (config := tmp_path / "mic.toml").write_text("[doors.front]")
    done = cli("--config", config, "--door", instance, name="streamver-mic")
    assert f"no door {door!r}" in done.stderr
