"""Many doors speaking in real time, through mosquitto, to a real daemon."""

import itertools
import json
import socket
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import paho.mqtt.client as mqtt
import psutil
from streamver.daemons.door.packets import Packet

from streamver.dsp.fingerprint import Fingerprinter
from streamver.dsp.pcm import as_pcm
from streamver.io.audio import RATE, convert
from tests.daemons.rig import Mosquitto, Site


@dataclass
class Visit:
    door: str
    claimed_at: float
    sent_at: list = field(default_factory=list)  # of each packet
    n_scores: int = 0
    words: list | None = None  # once it has been prompted
    decisions: list = field(default_factory=list)  # (time, message)


class Sender:
    """Bare MQTT: through paho, sending would cost the other core more than the daemon's work."""

    def __init__(self, port):
        self._port, self._link, self._unsent = port, None, []

    def publish(self, topic, payload):
        size = 2 + len(topic) + len(payload)
        length = [size] if size < 128 else [size & 127 | 128, size >> 7]
        self._unsent += bytes([0x30, *length, 0, len(topic)]), topic.encode(), payload

    def flush(self):
        unsent, self._unsent = b"".join(self._unsent), []
        try:
            if not self._link:
                self._link = socket.create_connection(("127.0.0.1", self._port))
                self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._link.sendall(b"\x10\x0c\0\4MQTT\4\2\0\0\0\0")
            self._link.sendall(unsent)
        except OSError:
            self._link = None


class Crowd:
    """Each door claims, speaks until it has a decision, rests, and claims again."""

    def __init__(self, bench, site, n_doors, settings="", n_challenged=0):
        self.doors, self.site = [f"d{n}" for n in range(n_doors)], site
        self._challenged = self.doors[:n_challenged]
        self.settings = settings + "".join(
            f"[doors.{door}]\nchallenge = {str(door in self._challenged).lower()}\n"
            for door in self.doors
        )
        self.visits, self.states = {}, defaultdict(str)
        self._clips, self._names = (
            itertools.cycle(bench.clips),
            itertools.cycle(bench.trials.enrolments),
        )
        self._answerers = itertools.cycle(bench.answerers if n_challenged else ())
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_connect, self.client.on_message = self._on_connect, self._on_message
        self.client.reconnect_delay_set(0.2, 0.2)
        self.client.connect("127.0.0.1", site.broker.port)
        self.client.loop_start()
        self._sender = Sender(site.broker.port)

    def start_daemon(self, **environment):
        """Return the seconds until every door is ready."""
        self.states.clear()
        started = time.perf_counter()
        self.daemon = self.site.daemon(self.site.config(self.settings), **environment)
        self.process = psutil.Process(self.daemon.popen.pid)
        while not self.is_ready:
            assert self.daemon.popen.poll() is None, self.daemon.output
            time.sleep(0.01)
        return time.perf_counter() - started

    @property
    def is_ready(self):
        return all(self.states[door] == "ready" for door in self.doors)

    def speak(self, seconds, packet_ms, claim=True, rest_packets=0):
        """Return the share of one core that the daemon used."""
        if not hasattr(self, "_talkers"):
            self._talkers = [
                self._talk(door, packet_ms, claim, rest_packets) for door in self.doors
            ]
        cpu, started = sum(self.process.cpu_times()[:2]), time.perf_counter()
        for turn in range(int(seconds * 1000 / packet_ms) * len(self.doors)):
            if (
                early := started + turn * packet_ms / 1000 / len(self.doors) - time.perf_counter()
            ) > 5e-4:
                self._sender.flush()
                time.sleep(early)
            elif turn % 20 == 0:
                self._sender.flush()
            next(self._talkers[turn % len(self.doors)])
        return (sum(self.process.cpu_times()[:2]) - cpu) / (time.perf_counter() - started)

    def reasons(self):
        return Counter(
            message["reason"] for visit in self.visits.values() for _, message in visit.decisions
        )

    def _talk(self, door, packet_ms, claim, rest_packets):
        size, seq = RATE * packet_ms // 1000, itertools.count()
        yield from range(self.doors.index(door) * 97 % (2_000 // packet_ms))  # not all in step
        while True:
            owner, pcm = next(self._clips)
            attempt, visit = str(len(self.visits)), Visit(door, time.perf_counter())
            name = owner if len(self.visits) % 2 else next(self._names)
            if speaker := door in self._challenged and next(self._answerers):
                name = speaker.name if len(self.visits) % 2 else name
            if claim and self.client.is_connected():
                self.visits[attempt] = visit
                message = json.dumps({"speaker": name, "attempt": attempt}).encode()
                self._sender.publish(f"streamver/{door}/claim", message)
            if speaker:
                while (
                    visit.words is None
                    and not visit.decisions
                    and time.perf_counter() < visit.claimed_at + 1
                ):
                    yield
                pcm = as_pcm(speaker.answer(visit.words or ["yes"], tail=12))
            for start in range(0, len(pcm), size):
                if visit.decisions:
                    break
                payload = Packet(next(seq), RATE, pcm[start : start + size].tobytes()).encode()
                visit.sent_at.append(time.perf_counter())
                self._sender.publish(f"streamver/{door}/audio", payload)
                yield
            yield from range(rest_packets + 1)

    def _on_connect(self, client, *_):
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe(
            [(f"streamver/+/{leaf}", 1) for leaf in ("status", "prompt", "score", "decision")]
        )

    def _on_message(self, client, data, message):
        now, (_, door, leaf), body = (
            time.perf_counter(),
            message.topic.split("/"),
            json.loads(message.payload),
        )
        if leaf == "status":
            self.states[door] = body["state"]
        elif leaf == "prompt":
            self.visits[body["attempt"]].words = body["words"]
        elif leaf == "score":
            self.visits[body["attempt"]].n_scores += 1
        else:
            self.visits[body["attempt"]].decisions.append((now, body))


def fill_memory(bench, store):
    """Full tapes for everyone, of speech that is a sixth faster, so that none of it is a copy."""
    frames = np.concatenate(
        [Fingerprinter(RATE).push(convert(pcm, 18_700)) for _, pcm in bench.clips]
    )
    (store / "heard" / "nameless.recent").write_bytes(np.resize(frames, (1 << 14, 2)).tobytes())
    for file in (store / "speakers").iterdir():
        for kind, size in ("accepted", 1 << 16), ("refused", 1 << 14):
            (store / "heard" / f"{file.stem}.{kind}").write_bytes(
                np.resize(frames, (size, 2)).tobytes()
            )


@contextmanager
def crowd(bench, n_doors, is_full=False, **options):
    store = bench.verifier.store.root
    for file in [*store.glob("heard/*"), *store.glob("doors/*")]:  # each run starts afresh
        file.unlink()
    if is_full:
        fill_memory(bench, store)
    site = Site(bench.scratch, store, Mosquitto(bench.scratch).start())
    own = Crowd(bench, site, n_doors, **options)
    try:
        yield own
    finally:
        own.client.disconnect()
        own.client.loop_stop()
        site.close()
