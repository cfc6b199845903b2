"""PortAudio against a real sound server."""

import asyncio
import signal

import pytest

from streamver.io.audio import audio_files, read_file

from ...voices import OWNER, STRANGER, cli, program, visit, voice
from ..rig import until
from ..test_attempts import ACCEPT

DOOR = '[doors.front]\nsource = "microphone"\ndevice = "pulse"'


async def say(panel, pulse, pcm, name="ana"):
    """Return the decision, and whether the speaker was still talking."""
    attempt, playing = await panel.claim(name), pulse.play(pcm)
    decision, _ = await panel.outcome(attempt)
    talking = playing.popen.poll() is None
    playing.stop()
    await asyncio.sleep(0.3)
    return decision, talking


async def test_real_speech_through_a_microphone(site, pulse, trials):
    rows = [line.split() for line in (trials / "books" / "trials.txt").read_text().splitlines()]
    enrolment = audio_files(trials / "books" / "enrol")[0]
    assert cli("enrol", "eve", enrolment, "--store", site.store).returncode == 0
    await pulse.plug_in()
    async with site.open(DOOR, **pulse.clients) as panel:
        for label, verdict in (("target", "accept"), ("nontarget", "reject")):
            clip = next(f"{row[1]}.wav" for row in rows if row[::2] == [enrolment.stem, label])
            assert await say(panel, pulse, read_file(trials / "books" / "test" / clip), "eve") == (
                verdict,
                True,
            )
        assert len(panel.of("score")) > 10


@pytest.mark.parametrize("rate", [44_100, 48_000])
async def test_a_stereo_only_microphone_at_another_rate_through_the_sender(site, pulse, rate):
    # A sound server offers every format, so PortAudio is made to refuse the others.
    (site.folder / "sitecustomize.py").write_text(f"""
import sounddevice
real = sounddevice._get_stream_parameters
def fussy(*arguments, **options):
    parameters, *_, rate = found = real(*arguments, **options)
    if (parameters.channelCount, rate) != (2, {rate}):
        raise sounddevice.PortAudioError("Invalid sample rate")
    return found
sounddevice._get_stream_parameters = fussy
""")
    await pulse.plug_in(rate, 2)
    async with site.open('[doors.front]\ndevice = "pulse"') as panel:
        options = "--config", site.folder / "config.toml", "--door", "front"
        site.run(program("streamver-mic"), *options, PYTHONPATH=str(site.folder), **pulse.clients)
        await until(lambda: panel.of("status")[-1]["microphone"] != "idle")
        assert await say(panel, pulse, visit(OWNER, 1)) == ("accept", True)


async def test_a_microphone_that_is_unplugged_or_freezes_is_reopened(site, pulse):
    await pulse.plug_in()
    async with site.open(DOOR, **pulse.clients) as panel:
        attempt = await panel.claim()
        await panel.settle()
        pulse.unplug()
        assert await panel.outcome(attempt) == ("undecided", "source_lost")
        assert "microphone" in (await panel.state("source_lost"))["detail"]
        await pulse.plug_in()
        await panel.state()
        pulse.send(signal.SIGSTOP)
        await panel.state("source_lost")
        assert await panel.outcome(await panel.claim()) == ("undecided", "source_lost")
        pulse.send(signal.SIGCONT)
        await panel.state()
        assert await say(panel, pulse, visit(OWNER, 1)) == ("accept", True)


async def test_a_microphone_that_may_not_be_opened_is_never_ready(site, pulse):
    await pulse.plug_in()
    environment = {"PULSE_SERVER": f"unix:{site.folder}/forbidden"}
    site.daemon(config := site.config(DOOR), **environment)
    async with site.panel() as panel:
        await until(
            lambda: any("`audio` group" in status["detail"] for status in panel.of("status")), 60
        )
        assert "ready" not in [status["state"] for status in panel.of("status")]
    checking = site.run(program("streamverd"), "--config", config, "--check", **environment)
    assert checking.popen.wait(60) == 2
    assert "FAIL  door front" in checking.output


async def test_enrolling_at_a_door_borrows_its_microphone(site, pulse):
    await pulse.plug_in()
    async with site.open(DOOR, **pulse.clients) as panel:
        options = "--door", "front", "--config", site.folder / "config.toml"
        command = site.run(program("streamver"), "enrol", "cy", *options, **pulse.clients)
        await until(lambda: "Speak now" in command.output)
        await panel.state("enrolling")
        playing = pulse.play(voice(STRANGER, "visit"))
        await until(lambda: command.popen.poll() is not None, 100)
        playing.stop()
        assert "Enrolled cy" in command.output
        await panel.state()
        attempt, playing = await panel.claim("cy"), pulse.play(visit(STRANGER, 5))
        assert await panel.outcome(attempt) == ACCEPT
        playing.stop()


async def test_the_commands_that_use_a_microphone(site, pulse):
    await pulse.plug_in()
    listing = site.run(program("streamver"), "microphones", **pulse.clients)
    command = site.run(
        program("streamver"), "identify", "--mic", "--store", site.store, **pulse.clients
    )
    await until(lambda: "Speak now" in command.output)
    playing = pulse.play(visit(OWNER, 1))
    assert command.popen.wait(30) == listing.popen.wait(30) == 0
    playing.stop()
    assert "accept ana" in command.output
    assert "pulse" in listing.output


async def test_an_overflow_is_counted_as_a_lost_packet(site, pulse):
    (site.folder / "sitecustomize.py").write_text("""
import itertools, sounddevice
real, count = sounddevice.RawInputStream.read, itertools.count()
sounddevice.RawInputStream.read = lambda *own: (real(*own)[0], next(count) % 20 == 19)
""")
    await pulse.plug_in()
    async with site.open(DOOR, PYTHONPATH=str(site.folder), **pulse.clients) as panel:
        await until(lambda: panel.of("status")[-1]["packets"].get("lost"))
