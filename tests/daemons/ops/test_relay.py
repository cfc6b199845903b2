"""streamver-relay on mock pins, behind the installed ACL."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from streamver.daemons.ops.gate import Gate
from streamver.daemons.ops.relay_settings import load_relay_settings

from streamver.errors import SettingsError

from ...voices import ROOT, cli, program
from ..rig import until

MOCK = {"PYTHONPATH": str(Path(__file__).with_name("mock_pins"))}


def accept(attempt="a", left=3, **changes):
    decision = {"attempt": attempt, "door": "front", "decision": "accept"}
    return json.dumps(decision | {"expires": time.time() + left} | changes).encode()


class Relay:
    def __init__(self, site, seconds, active_low=False):
        self._site, self._chip, self._on = site, site.folder / "chip", str(int(not active_low))
        self._chip.touch()
        wiring = (
            f'chip = "{self._chip}"\nseconds = {seconds}\nactive_low = {json.dumps(active_low)}'
        )
        site.edit("relay.toml", "# pin = 17", f"{wiring}\npin = 17")
        self.options = "--config", site.etc / "relay.toml", "--door", "front"

    async def start(self):
        self.process = self._site.run(program("streamver-relay"), *self.options, **MOCK)
        await until(lambda: "listening" in self.process.output)
        (self.guard,) = psutil.Process(self.process.popen.pid).children()
        return self

    async def send(self, *payloads, retain=False):
        async with self._site.client(**self._site.login("verifier")) as client:
            for payload in payloads:
                await client.publish("streamver/front/decision", payload, qos=1, retain=retain)

    async def open(self, attempt="a"):
        await self.send(accept(attempt))
        await until(self.is_on)

    def is_on(self):
        return self._chip.read_text().split()[-1] == self._on

    async def drops(self):
        await until(lambda: not self.is_on(), 5)


async def test_one_pulse_for_an_accept_which_ends_though_frozen_or_without_a_broker(installed):
    relay = Relay(installed, 0.3, active_low=True)
    await relay.send(accept("kept", 4.9), retain=True)
    await relay.start()
    await relay.send(accept("far", 3600), accept("old", -1), b"", accept(decision="reject"))
    await until(lambda: relay.process.output.count("ignored") == 3)
    assert not relay.is_on()
    await relay.open()
    relay.process.send(signal.SIGSTOP)
    await relay.drops()
    relay.process.send(signal.SIGCONT)
    await relay.send(accept())
    await until(lambda: "came before" in relay.process.output)
    await relay.open("b")
    installed.broker.stop()
    await relay.drops()
    assert (relay.process.output.count("opening"), relay.process.popen.poll()) == (2, None)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_the_relay_drops_when_the_program_is_killed(installed, number):
    relay = await Relay(installed, 60).start()
    await relay.open()
    relay.process.stop(number)
    await relay.drops()


async def test_the_relay_drops_and_the_program_ends_when_its_guard_is_killed(installed):
    relay = await Relay(installed, 60).start()
    await relay.open()
    relay.guard.kill()
    assert (relay.process.popen.wait(5), relay.is_on()) == (2, False)


async def test_the_unit_drops_the_relay_when_both_processes_are_killed(installed):
    relay = await Relay(installed, 60).start()
    await relay.open()
    relay.guard.suspend()
    relay.process.stop()
    relay.guard.kill()
    assert relay.is_on()
    (installed.etc / "relay-secrets/relay-front.password").unlink()
    unit = (ROOT / "systemd/streamver-relay@.service").read_text()
    last_word = unit.partition("ExecStopPost=")[2].splitlines()[0].split()[-1]
    done = cli(*relay.options, last_word, name="streamver-relay", env=os.environ | MOCK)
    assert (done.returncode, relay.is_on()) == (0, False)


def test_the_real_library_names_a_chip_that_is_none(tmp_path):
    (config := tmp_path / "relay.toml").write_text('[doors.front]\npin = 17\nchip = "relay.toml"')
    done = cli("--config", config, "--door", "front", name="streamver-relay")
    assert (done.returncode, f"cannot use pin 17 of {config}" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[doors.front]", "`pin`"),
        ("[doors.back]\npin = 1", "no door 'front'"),
        ("[doors.front]\npin = 1\nseconds = inf", "seconds"),
        ("[doors.front]\npin = 1\nactivelow = true", "activelow"),
        ("[doors.front]\npin = 1\n[doors.back]\npin = 1", "share a `pin`"),
    ],
)
def test_faulty_wiring_is_named(tmp_path, text, cause):
    (config := tmp_path / "relay.toml").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        load_relay_settings(config, "front")


def test_only_a_fresh_accept_opens_and_only_once():
    gate = Gate("front")

    def opens(payload, retained=False):
        return gate.opens(payload, retained, time.time())

    odd = [{"door": "back"}, {"decision": "undecided"}, {"expires": None}, {"attempt": None}]
    odd += [{"left": left} for left in (-1, 6, 3600, float("nan"))]
    junk = [b"accept", b"\xff", b"[" * 100_000]
    assert not any([opens(accept(), True), *(opens(accept(**o)) for o in odd), *map(opens, junk)])
    assert [opens(accept(attempt)) for attempt in "aaba"] == [True, False, True, False]
