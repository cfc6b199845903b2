"""Cameras: a real RTSP server, and an intercom that speaks HTTP."""

import asyncio
import base64
import contextlib
import hashlib
import io
import ssl
import time
from contextlib import aclosing, asynccontextmanager, suppress

import numpy as np
import psutil
import pytest
import soundfile
import trustme
from streamver.daemons.audio.stream import Liveness, receive

from streamver import AudioError, SettingsError
from streamver.io.audio import convert
from streamver.settings import DoorSettings, load_settings

from ...voices import OWNER, RATE, STRANGER, visit, voice
from ..rig import free_port, require, until

SECRET = "s3cr@t/word"
ESCAPED = "s3cr%40t%2Fword"


class Camera:
    """MediaMTX, to which FFmpeg publishes a voice for ever."""

    def __init__(self, site):
        self.site, self.port = site, free_port()
        off = "".join(f"{own}: false\n" for own in ("rtmp", "hls", "webrtc", "srt"))
        (config := site.folder / "mediamtx.yml").write_text(
            f"{off}rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\npaths: {{door: }}\n"
            "authInternalUsers:\n- {user: any, permissions: [{action: publish}]}\n"
            f"- {{user: door, pass: 'sha256:{sha256(SECRET)}', permissions: [{{action: read}}]}}\n"
        )
        self.server = site.run(require("mediamtx"), config)

    def url(self, password=ESCAPED):
        return f"rtsp://door:{password}@127.0.0.1:{self.port}/door"

    async def publish(self, pcm, codec):
        await until(
            lambda: "listener opened" in self.server.output or "started" in self.server.output
        )
        soundfile.write(path := self.site.folder / f"{time.monotonic_ns()}.wav", pcm, RATE)
        return self.site.run(
            require("ffmpeg"), "-v", "error", "-nostdin", "-re", "-stream_loop", -1, "-i", path,
            "-af", "asetnsamples=320", *codec.split(), "-f", "rtsp", "-rtsp_transport", "tcp",
            f"rtsp://127.0.0.1:{self.port}/door",
        )  # fmt: skip


def sha256(text):
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


async def test_a_camera_lets_the_owner_in_reconnects_and_never_shows_its_password(site, campplus):
    camera = Camera(site)
    (site.folder / "front.url").write_text(f"\ufeff{camera.url()}\r\n")
    doors = (
        f'[confirm]\nmodel = "{campplus}"\n'
        '[doors.front]\nsource = "stream"\nurl_file = "front.url"\n'
        f'[doors.back]\nsource = "stream"\nurl = "{camera.url(ESCAPED + "x")}?token={ESCAPED}"'
    )
    publisher = await camera.publish(voice(OWNER, "visit"), "-c:a aac")
    async with site.open(doors) as panel:
        assert await panel.outcome(await panel.claim()) == ("accept", "match")
        publisher.stop()
        assert f"127.0.0.1:{camera.port}" in (await panel.state("source_lost"))["detail"]
        assert await panel.outcome(await panel.claim()) == ("undecided", "source_lost")
        await camera.publish(voice(STRANGER, "visit"), "-c:a pcm_alaw -ar 8000")
        await panel.state("ready")
        assert await panel.outcome(await panel.claim()) == ("reject", "mismatch")
        assert any("401" in own["detail"] for own in panel.of("status", "back"))
        children = psutil.Process(site.verifier.popen.pid).children()
        shown = site.verifier.output, panel.heard, [child.cmdline() for child in children]
    assert "s3cr" not in str(shown)


@asynccontextmanager
async def intercom(head, content, seconds_ahead=0.0, tls=None):
    """Sends 8,000 bytes a second, after a burst of old audio."""

    async def serve(reader, writer):
        started = time.monotonic() - seconds_ahead
        with suppress(OSError), contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.0 " + head + b"\r\n\r\n")
            for at in range(0, len(content), 400):
                await asyncio.sleep(started + at / 8_000 - time.monotonic())
                writer.write(content[at : at + 400])
                await writer.drain()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}/audio"


async def first_second(url, **options):
    async with aclosing(receive(DoorSettings(source="stream", url=url, **options), 20)) as packets:
        return np.concatenate([(await anext(packets)).samples for _ in range(50)])


async def test_bare_g711_over_http_is_heard_without_the_backlog_before_it():
    speech = np.r_[np.zeros(10 * 8_000, np.int16), convert(visit(OWNER), RATE, 8_000)]
    soundfile.write(file := io.BytesIO(), speech, 8_000, "ULAW", format="RAW")
    async with intercom(b"200 OK\r\nContent-Type: audio/basic", file.getvalue(), 10) as url:
        heard = await first_second(url, format="mulaw")
    sent = soundfile.read(
        io.BytesIO(file.getvalue()),
        -1,
        0,
        None,
        "int16",
        samplerate=8_000,
        channels=1,
        format="RAW",
        subtype="ULAW",
    )[0]
    assert sent.tobytes().index(heard.tobytes()) >= 2 * 10 * 8_000


@pytest.mark.parametrize("kind", ["recording", "playlist", "redirect", "untrusted"])
async def test_nothing_but_live_audio_from_that_server_is_heard(tmp_path, kind):
    soundfile.write(path := tmp_path / "ana.wav", visit(OWNER), RATE)
    head, content, tls = b"200 OK", path.read_bytes(), None
    if kind == "playlist":
        content = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nfile://{path}\n#EXT-X-ENDLIST\n".encode()
    elif kind == "redirect":
        head = f"302 Found\r\nLocation: file://{path}".encode()
    elif kind == "untrusted":
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    async with intercom(head, content, 0 if tls else 99, tls) as url:
        with pytest.raises(AudioError, match="cannot receive the stream at"):
            await first_second(url, format="mulaw" if tls else "msgpack")


def live(arrivals, seconds=0.02):
    liveness = Liveness()
    return np.array([liveness.is_live(seconds, now) for now in arrivals])


@pytest.mark.parametrize("seed", range(5))
def test_only_audio_that_has_waited_is_dropped(seed):
    rng, made = np.random.default_rng(seed), np.arange(0, 60, 0.02)
    arrivals = np.maximum.accumulate(
        made * rng.uniform(0.9995, 1.0005) + rng.uniform(0, 0.3, len(made))
    )
    assert live(arrivals)[made > 1.5].all()
    assert live(np.ceil(arrivals * 2) / 2)[made > 3].all()  # half a second at a time
    stalled = live(np.where((made > 20) & (made < 25), np.maximum(arrivals, 25), arrivals))
    assert not stalled[(made > 20) & (made < 23.7)].any()  # the least delay is up to 0.3 s
    assert stalled[made > 25].all()
    assert not live(np.maximum(arrivals, 8))[made < 8].any()
    assert not live(arrivals / 3).any()


@pytest.mark.parametrize(
    "door",
    [
        'source = "stream"',
        'url = "rtsp://cam/1"',
        'source = "stream"\nurl = "file:///s3cr.wav"',
        'source = "stream"\nurl = "rtsp://door:s3cr/t@cam/1"',
        'source = "stream"\nurl = "rtsp://s3cr:1/t@cam/1"',
        "\n[doors.back]\n".join(2 * ['source = "stream"\nurl = "rtsp://a:s3cr@cam"']),
    ],
)
def test_a_faulty_url_is_refused_without_being_shown(tmp_path, door):
    (config := tmp_path / "config.toml").write_text(f"[doors.front]\n{door}")
    with pytest.raises(SettingsError, match="url") as raised:
        load_settings(config)
    assert "s3cr" not in str(raised.value)
