"""The attempt rules, row by row, through mosquitto and a real daemon."""

import asyncio
import json
import signal
import time

import numpy as np
import pytest
import soundfile
import soxr

from streamver import Verifier
from streamver.io.audio import audio_files, read_file
from streamver.models.background import DATA
from streamver.speakers.store import key_of

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, cli, decide, hiss, program, visit, voice
from .rig import until

ACCEPT, REJECT, REPLAY = ("accept", "match"), ("reject", "mismatch"), ("reject", "replay")
ROUNDING = 1e-3  # another process may have compiled a kernel's float32 sums in another order
SHORT = "[decision]\nmax_seconds = 2\n[doors.front]"


async def test_the_owner_twice_then_a_stranger(site, verifier):
    async with site.open() as panel:
        await panel.speak(visit(OWNER, 3))  # no claim, no decision; and none of it is inherited
        for speech, outcome in (
            (visit(OWNER), ACCEPT),
            (visit(OWNER, 1), ACCEPT),
            (visit(STRANGER), REJECT),
        ):
            assert await panel.attempt(speech) == outcome
        decisions, expected = panel.of("decision"), decide(verifier, "ana", visit(OWNER))
        assert len({decision["attempt"] for decision in decisions}) == len(decisions) == 3
        assert decisions[0] == {
            "attempt": panel.of("score")[0]["attempt"],
            "door": "front",
            "decision": "accept",
            "speaker": "ana",
            "score": pytest.approx(expected.score, abs=ROUNDING),
            "evidence": pytest.approx(expected.evidence, abs=ROUNDING),
            "speech_seconds": expected.speech_seconds,
            "reason": "match",
            "time": pytest.approx(time.time(), abs=30),
            "expires": decisions[0]["time"] + 3,
        }
        scores = [
            score for score in panel.of("score") if score["attempt"] == decisions[0]["attempt"]
        ]
        assert len(scores) == round(10 * expected.seconds)
        assert scores[0]["score"] is None
    audit = [line for line in site.verifier.output.splitlines() if line.startswith("decision ")]
    assert [json.loads(line.removeprefix("decision ")) for line in audit] == decisions


async def test_real_speech_from_the_sender_is_decided_before_it_ends(site, trials):
    rows = [line.split() for line in (trials / "books" / "trials.txt").read_text().splitlines()]
    name = audio_files(trials / "books" / "enrol")[0].stem
    assert (
        cli(
            "enrol", "eve", trials / "books" / "enrol" / f"{name}.wav", "--store", site.store
        ).returncode
        == 0
    )
    async with site.open() as panel:
        for n, (label, verdict) in enumerate((("target", "accept"), ("nontarget", "reject"))):
            clip = (
                trials
                / "books"
                / "test"
                / next(f"{r[1]}.wav" for r in rows if r[::2] == [name, label])
            )
            options = "--config", site.config(), "--door", "front", "--file", clip, "--claim", "eve"
            sender = site.run(program("streamver-mic"), *options)
            decision = (await until(lambda n=n: panel.of("decision")[n:]))[0]
            assert (decision["decision"], sender.popen.poll()) == (verdict, None)
            assert decision["speech_seconds"] < len(read_file(clip)) / RATE / 2
            assert sender.stop(signal.SIGTERM) == 0


async def test_claims_that_are_refused_or_ignored_leave_the_attempt_running(site):
    doors = '[doors.front]\nspeakers = ["ana"]\nrequire_name = true'
    async with site.open(doors) as panel:
        attempt = await panel.claim()
        await panel.speak(visit(OWNER)[:8000])
        await panel.claim(attempt=attempt)
        bad = [
            "",
            " ",
            "{",
            "{}",
            "[]",
            b"\xff",
            '{"speaker": " "}',
            '{"speaker": null}',
            '{"speeker": "ana"}',
        ]
        for payload in [*bad, "x" * 5000, "cy", "ben", '{"speaker": 7, "attempt": 12}']:
            await panel.publish("claim", payload, qos=1)
        await panel.speak(visit(OWNER)[8000:])
        assert await panel.outcome(attempt) == ACCEPT
        outcomes = [(d["decision"], d["reason"]) for d in panel.of("decision")]
        refusals = [
            ("reject", "unknown_speaker"),
            ("reject", "not_allowed"),
            ("undecided", "bad_claim"),
        ]
        assert outcomes == [("undecided", "bad_claim")] * 10 + refusals + [ACCEPT]
        assert panel.of("decision")[-2]["attempt"] == 12
        await panel.claim(attempt=attempt)
        await panel.speak(visit(OWNER, 1))
        await panel.settle()
        assert len(panel.of("decision")) == len(outcomes)


async def test_a_bare_name_and_a_claim_for_anyone(site):
    async with site.open() as panel:
        await panel.publish("claim", "ben\r\n", qos=1)
        await panel.speak(visit(COLLEAGUE))
        assert await panel.attempt(visit(OWNER), None) == ACCEPT
        assert await panel.attempt(visit(STRANGER), None) == REJECT
        assert [decision["speaker"] for decision in panel.of("decision")] == ["ben", "ana", None]
        assert [s["speaker"] for s in panel.of("score")].count("ana") == 1


async def test_a_new_claim_supersedes_and_inherits_nothing(site):
    async with site.open() as panel:
        first = await panel.claim()
        await panel.speak(visit(OWNER, seconds=0.7))
        assert await panel.attempt(visit(STRANGER)) == REJECT
        assert await panel.outcome(first) == ("undecided", "superseded")


async def test_five_failures_lock_that_name_at_that_door(site):
    async with site.open("[doors.front]\n[doors.back]") as panel:
        for _ in range(6):
            assert (await panel.attempt(hiss(1)))[1] == "too_little_speech"  # these do not count
        assert await panel.attempt(visit(STRANGER)) == REJECT
        for _ in range(3):
            assert (await panel.attempt(visit(STRANGER, seconds=0.7)))[1] == "too_little_speech"
        await panel.claim()
        await panel.speak(visit(STRANGER, seconds=0.7))
        assert await panel.attempt(visit(OWNER)) == ("reject", "locked_out")
        site.config("[decision]\nmax_seconds = 7\n[doors.front]\n[doors.back]")
        site.verifier.send(signal.SIGHUP)
        await until(lambda: "reloaded" in site.verifier.output)
        assert await panel.attempt(visit(OWNER)) == ("reject", "locked_out")
        assert await panel.attempt(visit(OWNER, 1), None) == ("reject", "locked_out")
        assert await panel.attempt(visit(COLLEAGUE, 1), "ben") == ACCEPT
        assert await panel.attempt(visit(OWNER, 4), door="back") == ACCEPT


async def test_tagged_audio_serves_only_its_attempt_and_may_overtake_it(site):
    async with site.open() as panel:
        await panel.speak(visit(OWNER), attempt="early", end=True)
        assert await panel.outcome(await panel.claim(attempt="early")) == ACCEPT
        await panel.speak(visit(OWNER, 1), attempt="stale")
        await asyncio.sleep(1.3)
        await panel.claim(attempt="stale")
        await panel.speak(visit(OWNER, 2), attempt="another")
        await panel.speak(visit(STRANGER), attempt="stale")
        assert await panel.outcome("stale") == REJECT


async def test_the_ways_in_which_audio_runs_out(site):
    async with site.open(SHORT) as panel:
        assert await panel.attempt(visit(OWNER, seconds=0.3)) == ("undecided", "too_little_speech")
        attempt = await panel.claim()
        await panel.speak(np.r_[hiss(2), visit(OWNER)], size=1 << 20)
        assert await panel.outcome(attempt) == ("undecided", "too_little_speech")
        for speech, reason in ((visit(OWNER, seconds=0.4), "timeout"), (hiss(0), "no_audio")):
            started, attempt = time.monotonic(), await panel.claim()
            await panel.speak(speech)
            assert await panel.outcome(attempt) == ("undecided", reason)
            assert time.monotonic() - started >= 4
        assert len(panel.of("decision")) == 4


async def test_copies_of_accepted_or_enrolled_audio_are_refused(site):
    async with site.open("[doors.front]\n[doors.back]") as panel:
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        assert await panel.attempt(visit(OWNER)) == REPLAY
        assert (
            await panel.attempt((visit(OWNER)[777:] * -0.3).astype(np.int16), door="back") == REPLAY
        )
        assert await panel.attempt(speech := visit(OWNER, 2, seconds=6)) == ACCEPT
        assert panel.of("decision")[-1]["speech_seconds"] < 2
        assert await panel.attempt(speech[2 * RATE :]) == REPLAY  # said after the accept
        enrolled = soxr.resample(voice(OWNER)[101_001:200_000], RATE, 48_000)
        assert await panel.attempt(enrolled, rate=48_000, size=4800) == REPLAY
        assert site.verifier.stop(signal.SIGTERM) == 0
    async with site.open() as panel:
        assert await panel.attempt(visit(OWNER)) == REPLAY
        assert await panel.attempt(visit(OWNER, 1)) == ACCEPT


async def test_listen_mode(site):
    async with site.open('[doors.front]\nmode = "listen"\nfalse_accept_rate = 0.005') as panel:
        await panel.speak(
            np.r_[hiss(3), visit(OWNER), visit(OWNER, 1), hiss(1.5, seed=1), visit(STRANGER)]
        )
        await panel.settle()
        assert [(d["decision"], d["speaker"]) for d in panel.of("decision")] == [
            ("accept", "ana"),
            ("reject", None),
        ]
        await panel.speak(np.r_[hiss(1.5, seed=2), visit(OWNER, 2, seconds=0.5)])
        assert await panel.attempt(visit(COLLEAGUE), "ben") == ACCEPT
        assert [decision["reason"] for decision in panel.of("decision")[2:]] == [
            "superseded",
            "match",
        ]


@pytest.mark.parametrize("name", ["Zoë O'Neil", "../x", "a/#"])
async def test_the_daemon_follows_the_store_at_once(site, name):
    async with site.open() as panel:
        assert await panel.attempt(visit(STRANGER), name) == ("reject", "unknown_speaker")
        await asyncio.to_thread(
            cli, "enrol", name, DATA / "voices" / "cori-enrol.ogg", "--config", site.config()
        )
        assert await panel.attempt(visit(STRANGER), None) == ACCEPT
        assert panel.of("decision")[-1]["speaker"] == name
        attempt = await panel.claim(name)
        await panel.speak(visit(STRANGER, 1)[:8000])
        await panel.settle()
        await asyncio.to_thread(cli, "speakers", "remove", name, "--config", site.config())
        await panel.speak(visit(STRANGER, 1)[8000:])
        assert await panel.outcome(attempt) == ("reject", "unknown_speaker")
        assert not list(site.store.rglob(f"{key_of(name)}*"))
        ledger = site.store / "doors" / f"{key_of('front')}.json"
        await until(lambda: ledger.exists() and key_of(name) not in ledger.read_text())


async def test_a_door_that_is_enrolling_accepts_nobody(site):
    async with site.open() as panel:
        command = site.run(
            program("streamver"), "enrol", "cy", "--door", "front", "--config", site.config()
        )
        await panel.state("enrolling")
        assert await panel.outcome(await panel.claim()) == ("undecided", "enrolling")
        await asyncio.sleep(1)
        await panel.speak(voice(STRANGER), end=True)
        await until(lambda: command.popen.poll() is not None)
        assert "Enrolled cy" in command.output
        await panel.state()
        assert await panel.attempt(visit(STRANGER), "cy") == ACCEPT


async def test_reload_keeps_good_settings_and_stop_takes_leave(site):
    async with site.open() as panel:
        site.config("[doors.front]\nspeekers = []")
        site.verifier.send(signal.SIGHUP)
        await until(lambda: "speekers" in site.verifier.output)
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        site.config('[daemon]\nid = "hall"\n[doors.front]\nspeakers = []\n[doors.back]')
        site.verifier.send(signal.SIGHUP)
        await panel.state(door="back")
        assert await panel.attempt(visit(OWNER, 1)) == ("reject", "not_allowed")
        attempt = await panel.claim(door="back")
        await panel.settle("back")
        assert site.verifier.stop(signal.SIGTERM) == 0
        assert await panel.outcome(attempt, "back") == ("undecided", "stopping")
        await until(
            lambda: panel.heard["streamver/_daemon/hall/availability"] == ["online", "offline"]
        )


async def test_the_sender_says_when_there_is_no_broker(site):
    soundfile.write(clip := site.folder / "clip.wav", visit(OWNER), RATE)
    site.broker.stop()
    done = cli("--config", site.config(), "--door", "front", "--file", clip, name="streamver-mic")
    assert (done.returncode, "cannot use the broker" in done.stderr) == (2, True)


async def test_rescorings_run_beside_the_loop_with_the_apis_result(site, campplus):
    config = site.config(doors := f'[confirm]\nmodel = "{campplus}"\n[doors.front]\n[doors.back]')
    expected = decide(Verifier(config=config), "ana", visit(OWNER))
    async with site.open(doors) as panel:
        attempt, (whole,) = await panel.claim(), panel.packets(visit(OWNER), size=1 << 20)
        await asyncio.gather(panel.publish("audio", whole), panel.claim("nobody", "back"))
        decision = await panel.decision(attempt)
        assert decision["decision"] == "accept"
        assert decision["evidence"] == pytest.approx(expected.evidence, abs=ROUNDING)
        assert panel.of("decision", "back")[0]["time"] < decision["time"]


async def test_damaged_files_and_a_busy_port_cost_no_more_than_they_must(site):
    (site.store / "heard" / f"{key_of('ben')}.f32").write_bytes(bytes(12))
    (site.store / "sites" / f"{key_of('back', 'sites')}.zip").write_bytes(b"PK")
    doors = f"[daemon]\nmetrics_port = {site.broker.port}\n[doors.front]\n[doors.back]"
    async with site.open(doors) as panel:
        assert "damaged" in (await panel.state("fault", "back"))["detail"]
        assert await panel.attempt(visit(COLLEAGUE), "ben") == ("undecided", "fault")
        assert await panel.attempt(visit(OWNER)) == ACCEPT


async def test_a_sender_that_declares_the_wrong_rate_shuts_its_door(site):
    async with site.open() as panel:
        started = time.monotonic()
        for n, packet in enumerate(panel.packets(hiss(12))):  # 24,000 samples a second
            await asyncio.sleep(started + n / 15 - time.monotonic())
            await panel.publish("audio", packet)
        assert "declares 16000 Hz" in (await panel.state("fault"))["detail"]
        assert await panel.attempt(visit(OWNER)) == ("undecided", "fault")


async def test_calibrating_records_its_guests_at_the_door(site):
    async with site.open() as panel:
        words = "calibrate", "--door", "front", "--guests", 3, "--config", site.config()
        command = site.run(program("streamver"), *words)
        await panel.state("enrolling")
        await asyncio.sleep(1)
        guests = voice(STRANGER), voice(COLLEAGUE, "visit"), visit(STRANGER, seconds=20)
        for seed, guest in enumerate(guests):
            await panel.speak(np.r_[guest, hiss(3, seed=seed)])
        await until(lambda: command.popen.poll() is not None, 60)
        assert "Calibrated with 3 voices" in command.output
