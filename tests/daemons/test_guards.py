"""The guards in the running daemon: challenge, loudspeaker, power cuts, a full disk, unlock."""

import asyncio
import json
import resource
import signal

import numpy as np
import pytest
from streamver.daemons.audio.loudspeaker import spoken

from streamver.speakers.store import key_of

from ..voices import OWNER, RATE, STRANGER, cli, hiss, program, visit
from .rig import until

ACCEPT, REPLAY = ("accept", "match"), ("reject", "replay")


async def prompted(panel, door="front"):
    attempt = await panel.claim("ana", door)
    found = await until(lambda: [p for p in panel.of("prompt", door) if p["attempt"] == attempt])
    return attempt, found[0]["words"]


def says(verifier, pcm, words):
    gallery = verifier.claimed(verifier.profiles.member(key_of("ben")), [], None, None).gallery
    attempt = verifier.engine.attempt(gallery, "ben", RATE, words=words)
    attempt.feed(pcm)
    return attempt.finish().evidence is not None


async def test_a_challenge_lets_in_only_the_claimed_voice_saying_the_words(site, campplus):
    doors = f'[confirm]\nmodel = "{campplus}"\n[doors.front]\nchallenge = true\n[doors.back]'
    answers = [
        (lambda words: visit(OWNER), ("reject", "wrong_words")),
        (lambda words: spoken(words[::-1], OWNER), ("reject", "wrong_words")),
        (lambda words: spoken(words), ("reject", "mismatch")),
    ]
    async with site.open(doors) as panel:
        for answer, expected in answers:
            attempt, words = await prompted(panel)
            await panel.speak(answer(words), end=True)
            assert await panel.outcome(attempt) == expected
        assert len({tuple(prompt["words"]) for prompt in panel.of("prompt")}) > 1
        assert (await prompted(panel, "back"))[1] == []
        async with site.panel() as late:
            await late.settle()
            assert not late.of("prompt")


@pytest.mark.parametrize("speaker", ["daemon", "sender"])
async def test_a_door_speaks_the_words_and_does_not_hear_itself(
    site, pulse, campplus, verifier, speaker
):
    """The microphone hears the loudspeaker perfectly, and another voice would be a mismatch."""
    await pulse.plug_in()
    own = 'source = "microphone"\nloudspeaker = "pulse"' * (speaker == "daemon")
    doors = (
        f'[confirm]\nmodel = "{campplus}"\n[doors.front]\nchallenge = true\ndevice = "pulse"\n{own}'
    )
    async with site.open(doors, **pulse.clients) as panel:
        if speaker == "sender":
            options = "--config", site.config(doors), "--door", "front", "--loudspeaker", "pulse"
            site.run(program("streamver-mic"), *options, **pulse.clients)
            await until(lambda: panel.of("status")[-1]["microphone"] != "idle")
        recording = site.folder / "room.raw"
        options = "--latency-msec=20", "--rate=16000", "--channels=1", "--file-format=raw"
        site.run("parec", *options, "-d", "mic.monitor", recording, **pulse.clients)
        attempt, words = await prompted(panel)

        def has_fallen_silent():
            room = np.fromfile(recording, np.int16) if recording.exists() else np.zeros(0)
            return np.count_nonzero(room) > RATE and not room[-RATE:].any()

        await until(has_fallen_silent)
        assert not panel.of("decision")
        assert says(verifier, np.fromfile(recording, np.int16), words)
        answering = pulse.play(spoken(words, OWNER))
        assert (await panel.outcome(attempt))[1] in ("match", "not_proven")
        assert (await panel.decision(attempt))["evidence"] > 0
        answering.stop()


async def test_a_power_cut_forgets_nothing_and_unlock_ends_a_lockout(site):
    speech = visit(OWNER, 1, seconds=8)
    async with site.open() as panel:
        attempt = await panel.claim()
        await panel.speak(speech)
        assert await panel.outcome(attempt) == ACCEPT
        await asyncio.sleep(0.5)
        for n in range(5):
            assert await panel.attempt(visit(STRANGER, n, 2), "ben") == ("reject", "mismatch")
        await asyncio.sleep(0.3)
        site.verifier.stop(signal.SIGKILL)
    async with site.panel() as panel:
        await panel.state()
        panel.of("status").clear()
        site.daemon()
        await panel.state()
        refusal = await panel.decision(await panel.claim("ben"))
        assert refusal["reason"] == "locked_out"
        assert 30 < refusal["locked_seconds"] <= 60
        done = await asyncio.to_thread(cli, "unlock", "ben", "--config", site.config())
        assert (done.returncode, done.stdout) == (0, "Unlocked.\n")
        assert await panel.attempt(hiss(1), "ben") == ("undecided", "too_little_speech")
        assert await panel.attempt(speech[4 * RATE :]) == REPLAY
        site.processes[-1].stop(signal.SIGTERM)
    lines = cli("history", "--json", "--config", site.config()).stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert [own["event"] for own in events if own["event"] != "decision"] == [
        *2 * ["enrolled"],
        "unlocked",
    ]
    (first,) = (own for own in events if own.get("attempt") == attempt)
    assert (first["speaker"], first["trace"][-1][0]) == ("ana", first["speech_seconds"])
    assert first["noise_db"] < first["level_db"] < 0


async def test_a_full_disk_shows_in_the_status_and_a_reload_forgets_nothing(site):
    tape = site.store / "heard" / f"{key_of('ana')}.accepted"
    async with site.open() as panel:
        pid, unlimited = site.verifier.popen.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        await until(lambda: "would forget" in str(panel.of("status")[-1]["problems"]))
        site.config("[doors.front]\nrequire_name = true\n[doors.back]")
        site.verifier.send(signal.SIGHUP)
        await panel.state("ready", "back")
        assert await panel.attempt(visit(OWNER)) == REPLAY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        await until(lambda: not panel.of("status")[-1]["problems"])
        assert tape.stat().st_size
    assert cli("history", "--config", site.config()).stdout.count("ana") == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [([], "give a NAME"), (["cy"], "nobody called 'cy'"), (["--door", "side"], "no door 'side'")],
)
def test_unlock_says_what_is_wrong(store, tmp_path, words, cause):
    (config := tmp_path / "config.toml").write_text(f'store = "{store}"\n[doors.front]')
    done = cli("unlock", *words, "--config", config)
    assert (done.returncode, cause in done.stderr) == (2, True)
