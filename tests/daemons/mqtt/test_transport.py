"""What networks and brokers do to a door, and several daemons."""

import asyncio
import signal
import sys
import time

import msgpack
import numpy as np

from ...voices import COLLEAGUE, OWNER, ROOT, STRANGER, visit
from ..rig import Cable, until
from ..test_attempts import ACCEPT, REJECT


async def test_an_accept_is_never_delivered_again(site):
    async with site.open() as panel:
        assert await panel.attempt(visit(OWNER)) == ACCEPT
    async with site.panel() as newcomer:
        await newcomer.settle()
        assert (newcomer.of("decision"), "streamver/front/status" in newcomer.retained) == (
            [],
            True,
        )
    site.broker.stop()
    site.broker.start()
    async with site.panel() as later:
        await later.state()
        await later.settle()
        assert later.of("decision") == []


async def test_an_accept_that_is_stuck_in_the_network_opens_nothing(site):
    cable, opened = Cable(site.broker.port), site.folder / "opened"
    site.daemon(site.config(port=await cable.open()))
    options = "--door", "front", "--port", site.broker.port
    relay = site.run(
        sys.executable, ROOT / "examples" / "relay.py", *options, "--", "touch", opened
    )
    async with cable.server, site.panel() as panel:
        await panel.state()
        await until(lambda: "listening" in relay.output)
        attempt = await panel.claim()
        await panel.speak(visit(OWNER)[:8000])
        await panel.settle()
        cable.flowing.clear()
        await panel.speak(visit(OWNER)[8000:])
        await asyncio.sleep(5)
        panel.of("status").clear()
        cable.flowing.set()
        # The old connection's last `ready` was stuck too, and arrives first.
        await until(lambda: "starting" in [status["state"] for status in panel.of("status")])
        await panel.state()
        assert [
            d for d in panel.of("decision") if d["attempt"] == attempt and d["decision"] == "accept"
        ] == []
        assert not opened.exists()
        assert await panel.attempt(visit(OWNER, 1)) == ACCEPT
        await until(opened.exists)


async def test_retained_claims_and_audio_are_ignored(site):
    async with site.panel() as panel:
        await panel.publish("claim", '{"speaker": "ana", "attempt": "old"}', qos=1, retain=True)
        (whole,) = panel.packets(visit(OWNER), size=1 << 20, attempt="old")
        await panel.publish("audio", whole, qos=1, retain=True)
        site.daemon()
        await panel.state()
        await panel.settle()
        assert panel.of("decision") == []
        await panel.claim(attempt="old")
        await panel.speak(visit(STRANGER))
        assert await panel.outcome("old") == REJECT


async def test_the_broker_comes_late_and_restarts_mid_attempt(site):
    site.broker.stop()
    daemon = site.daemon()
    await until(lambda: "cannot use the broker" in daemon.output, 60)
    site.broker.start()
    async with site.panel() as panel:
        await panel.state()
        await panel.claim(attempt="half")
        await panel.speak(visit(OWNER)[:8000])
        await panel.settle()
    site.broker.stop()
    site.broker.start()
    async with site.panel() as panel:
        await panel.state()
        await panel.claim(attempt="half")
        await panel.speak(visit(OWNER)[8000:])
        await panel.settle()
        assert panel.of("decision") == []
        assert await panel.attempt(visit(OWNER, 1)) == ACCEPT


async def test_two_doors_interleaved_with_lost_repeated_and_malformed_packets(site):
    async with site.open("[doors.front]\n[doors.back]\n[doors.side]") as panel:
        await panel.attempt(visit(STRANGER), door="side")
        attempts = [await panel.claim(door=door) for door in ("front", "back", "side")]
        owner, stranger = (
            panel.packets(visit(OWNER), size=320),
            panel.packets(visit(STRANGER), "back", size=320),
        )
        garbage = [
            b"",
            b"\xc1",
            msgpack.packb({"seq": 1, "rate": 10**9, "pcm": b""}),
            bytes(3 << 20),
        ]
        for n, (one, other) in enumerate(zip(owner, stranger, strict=True)):
            if n != 5:
                await panel.publish("audio", one)
            for packet in (other, stranger[max(n - 3, 1)] if n else other, *garbage[n : n + 1]):
                await panel.publish("audio", packet, "back")
        assert await panel.outcome(attempts[0]) == ACCEPT
        alone, beset = panel.of("decision", "side")[0], await panel.decision(attempts[1], "back")
        assert (beset["decision"], beset["score"]) == ("reject", alone["score"])

        panel._seq.clear()  # the sender reboots
        assert await panel.attempt(visit(OWNER, 1)) == ACCEPT
        await until(lambda: panel.of("status")[-1]["packets"]["restarts"] == 1)
        await until(lambda: panel.of("status", "back")[-1]["packets"]["repeated"] == len(stranger))
        assert panel.of("status")[-1]["packets"]["lost"] == 1
        assert panel.of("status", "back")[-1]["packets"]["malformed"] == len(garbage)


async def test_a_daemon_that_falls_behind_says_so_and_opens_nothing(site):
    async with site.open() as panel:
        running = await panel.claim()
        await panel.settle()
        site.verifier.send(signal.SIGSTOP)
        await panel.speak(visit(OWNER))
        waiting = await panel.claim()
        await panel.speak(visit(OWNER, 1))
        await asyncio.sleep(1.6)
        site.verifier.send(signal.SIGCONT)
        assert [await panel.outcome(attempt) for attempt in (running, waiting)] == [
            ("undecided", "lag")
        ] * 2
        await until(lambda: "lag" in [status["state"] for status in panel.of("status")])
        await panel.state()
        assert await panel.attempt(visit(OWNER, 2)) == ACCEPT


async def test_a_dead_microphone_shows_in_the_status(site):
    async with site.open() as panel:
        assert (await panel.attempt(np.full(48_000, 7, np.int16)))[0] == "undecided"
        await until(lambda: panel.of("status")[-1]["microphone"] == "dead")


async def test_two_daemons_share_a_broker_but_never_a_door(site):
    async with site.open("[doors.front]\n[doors.yard]") as panel:
        rival = site.daemon(site.config("[doors.back]\n[doors.yard]", name="second"))
        await panel.state(door="back")
        await panel.state("conflict", "yard")
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        assert await panel.attempt(visit(COLLEAGUE), "ben", "back") == ACCEPT
        assert await panel.attempt(visit(OWNER, 1), door="yard") == ("undecided", "conflict")
        availability = f"streamver/_daemon/{panel.of('status', 'back')[-1]['daemon']}/availability"
        killed = time.monotonic()
        rival.stop()
        await panel.state(door="yard")
        assert time.monotonic() - killed > 1
        assert len(panel.of("decision", "yard")) == 1
        assert panel.heard[availability][-1] == "offline"
        assert await panel.attempt(visit(OWNER, 2), door="yard") == ACCEPT
