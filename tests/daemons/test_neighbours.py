"""Satellites, Home Assistant, Prometheus and the terminal."""

import json
import re
import signal
import struct
import urllib.request

import jinja2
import numpy as np

from ..voices import OWNER, RATE, STRANGER, cli, program, visit
from .rig import free_port, until
from .test_attempts import ACCEPT


def wav(samples, riff_extra=0, declared=None, before=b""):
    data = samples.tobytes()
    fmt = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    body = b"WAVE" + fmt + before + b"data" + struct.pack("<I", declared or len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body) + riff_extra) + body


SATELLITES = [
    (256, lambda samples: wav(samples, riff_extra=8)),
    (256, lambda samples: wav(samples, riff_extra=512, declared=1024)),
    (256, lambda samples: wav(samples, before=b"time" + struct.pack("<IQ", 8, 12345))),
    (1024, wav),
]


async def test_hermes_and_raw_audio_score_exactly_as_msgpack_does(site):
    doors = '[doors.front]\n[doors.hall]\nformat = "hermes"\n'
    doors += '[doors.esp]\nformat = "pcm"\nrate = 16000\naudio_topic = "esp/mic"'
    speech = visit(STRANGER)[: 70 * 1024]
    async with site.open(doors) as panel:
        await panel.attempt(speech)
        sources = [("hall", "hermes/audioServer/hall/audioFrame", *own) for own in SATELLITES]
        for door, topic, size, encode in [*sources, ("esp", "esp/mic", 512, np.ndarray.tobytes)]:
            attempt = await panel.claim(door=door)
            for block in speech.reshape(-1, size):
                await panel.client.publish(topic, encode(block))
            assert (await panel.decision(attempt, door))["score"] == panel.of("decision")[0][
                "score"
            ]


async def test_home_assistant_is_told_again_after_a_restart_but_never_of_a_decision(site):
    async with site.open('[daemon]\nid = "hall"\nhome_assistant = true\n[doors.front]') as panel:
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        (decision,) = panel.of("decision")
    site.broker.stop()
    site.broker.start()
    async with site.panel() as panel:
        await panel.state()
        await panel.settle()
        panel.heard.clear()
        await panel.client.publish("homeassistant/status", "online", qos=1)
        await panel.settle()
        configs = {
            sent[0]["name"]: sent[0] for topic, sent in panel.heard.items() if "config" in topic
        }
        assert panel.heard[configs["Decision"]["availability_topic"]] == ["online"]
        assert panel.of("decision") == []
    templates = jinja2.Environment()
    templates.filters["to_json"] = json.dumps
    event = json.loads(
        templates.from_string(configs["Decision"]["value_template"]).render(value_json=decision)
    )
    assert (event["event_type"], event["speaker"]) == ("accept", "ana")
    assert event["event_type"] in configs["Decision"]["event_types"]
    assert configs["Status"]["state_topic"] == "streamver/front/status"


async def test_metrics_and_watch_show_what_happens(site):
    port = free_port()
    async with site.open(f"[daemon]\nmetrics_port = {port}\n[doors.front]") as panel:
        screen = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}
        watch = site.run(
            program("streamver"), "watch", "--config", site.folder / "config.toml", **screen
        )
        await until(lambda: "ready" in watch.output)
        await panel.attempt(visit(OWNER))
        await panel.attempt(visit(OWNER), "[bold]x")
        await until(
            lambda: all(text in watch.output for text in ("ACCEPT", " dB", " ms", "[bold]x"))
        )
        assert watch.stop(signal.SIGINT) == 0
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'streamver_decisions_total{decision="accept",door="front"} 1.0' in metrics
    assert 'streamver_ready{door="front"} 1.0' in metrics


def test_the_demo_needs_no_broker_or_sound_card(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.findall(r"(ACCEPT|REJECT) ana \((\w+)", done.stdout) == [
        ("ACCEPT", "match"),
        ("REJECT", "replay"),
        ("REJECT", "mismatch"),
        ("REJECT", "wrong_words"),
    ]
    assert done.stdout.count("O-") + done.stdout.count("-O") > 8
