"""Real servers on loopback, and a panel that plays a door's reader, microphone and relay."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from itertools import count

import aiomqtt
import msgpack
import pytest
import soundfile

from ..voices import RATE, program


def require(name):
    if not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        await asyncio.sleep(0.005)
    return result


class Process:
    """A program whose output goes to a file."""

    def __init__(self, command, log, **environment):
        self._command, self._log, self._environment = list(map(str, command)), log, environment
        self.popen = None

    def start(self):
        with self._log.open("ab") as log:
            # Servers get malloc's usual settings, since tests watch their memory.
            usual = {name: own for name, own in os.environ.items() if "MALLOC_" not in name}
            environment = usual | self._environment
            self.popen = subprocess.Popen(self._command, stdout=log, stderr=log, env=environment)
        return self

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        if self.popen:
            self.send(number)
            return self.popen.wait(20)
        return None

    @property
    def output(self):
        return self._log.read_text()


class Mosquitto(Process):
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        config = folder / "mosquitto.conf"
        head = "user root\nset_tcp_nodelay true\nmax_queued_messages 10000\n"
        config.write_text(f"{head}listener {self.port} 127.0.0.1\n{settings}\n")
        super().__init__([require("mosquitto"), "-c", config], folder / "mosquitto.log")

    def start(self):
        super().start()
        for _ in range(500):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        raise AssertionError(self.output)


class PulseAudio(Process):
    """A sound server whose microphone hears whatever is played."""

    def __init__(self, folder):
        self._folder = folder
        command = [require("pulseaudio"), "-n", "--daemonize=no", "--exit-idle-time=-1"]
        command += ["--use-pid-file=no", "--disable-shm=yes"]
        command += ["-L", f"module-native-protocol-unix socket={folder}/sock auth-anonymous=1"]
        super().__init__(
            command, folder / "pulse.log", HOME=str(folder), XDG_RUNTIME_DIR=str(folder)
        )
        self.clients = {"PULSE_SERVER": f"unix:{folder}/sock", "PULSE_SOURCE": "mic.monitor"}

    def pactl(self, *words):
        environment = os.environ | self.clients
        return (
            subprocess.run(["pactl", *words], env=environment, capture_output=True).returncode == 0
        )

    async def plug_in(self, rate=RATE, channels=1):
        sink = f"sink_name=mic rate={rate} channels={channels} format=s16le norewinds=1"
        await until(lambda: self.pactl("load-module", "module-null-sink", sink))

    def unplug(self):
        assert self.pactl("unload-module", "module-null-sink")

    def play(self, pcm):
        soundfile.write(path := self._folder / f"{time.monotonic_ns()}.wav", pcm, RATE)
        command = ["paplay", "--latency-msec=60", "-d", "mic", path]
        return Process(command, self._folder / "play.log", **self.clients).start()


class Cable:
    """A TCP relay to the broker that can stall without closing."""

    def __init__(self, port):
        self._port, self.flowing = port, asyncio.Event()
        self.flowing.set()

    async def open(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return self.server.sockets[0].getsockname()[1]

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        both = self._pump(reader, far_writer), self._pump(far_reader, writer)
        await asyncio.gather(*both, return_exceptions=True)

    async def _pump(self, reader, writer):
        while data := await reader.read(1 << 16):
            await self.flowing.wait()
            writer.write(data)
        writer.close()


class Panel:
    """Keeps all that is published, by topic."""

    def __init__(self, client):
        self.client, self.heard, self.retained = client, defaultdict(list), set()
        self._seq, self._ids = defaultdict(count), count()

    async def listen(self):
        async for message in self.client.messages:
            text = message.payload.decode()
            self.heard[message.topic.value].append(json.loads(text) if text[:1] == "{" else text)
            if message.retain:
                self.retained.add(message.topic.value)

    def of(self, leaf, door="front"):
        return self.heard[f"streamver/{door}/{leaf}"]

    async def state(self, wanted="ready", door="front", seconds=60):
        def latest():
            return next((s for s in self.of("status", door)[-1:] if s["state"] == wanted), None)

        return await until(latest, seconds)

    async def publish(self, leaf, payload, door="front", **options):
        await self.client.publish(f"streamver/{door}/{leaf}", payload, **options)

    async def claim(self, speaker="ana", door="front", attempt=None):
        attempt = attempt or f"{time.monotonic_ns()}-{next(self._ids)}"
        claim = {"attempt": attempt} | ({} if speaker is None else {"speaker": speaker})
        await self.publish("claim", json.dumps(claim), door, qos=1)
        return attempt

    def packets(self, pcm, door="front", rate=RATE, size=1600, end=False, **tags):
        starts = range(0, len(pcm), size)
        return [
            msgpack.packb(
                {"seq": next(self._seq[door]), "rate": rate, "pcm": pcm[at : at + size].tobytes()}
                | tags
                | ({"end": True} if end and at == starts[-1] else {})
            )
            for at in starts
        ]

    async def speak(self, pcm, door="front", **options):
        for packet in self.packets(pcm, door, **options):
            await self.publish("audio", packet, door)

    async def decision(self, attempt, door="front"):
        found = await until(
            lambda: [d for d in self.of("decision", door) if d["attempt"] == attempt]
        )
        assert len(found) == 1
        return found[0]

    async def outcome(self, attempt, door="front"):
        decision = await self.decision(attempt, door)
        return decision["decision"], decision["reason"]

    async def attempt(self, pcm, speaker="ana", door="front", **options):
        attempt = await self.claim(speaker, door)
        await self.speak(pcm, door, end=True, **options)
        return await self.outcome(attempt, door)

    async def settle(self, door="front"):
        """Return once the daemon has handled all that was sent before."""
        await self.decision(await self.claim("nobody at all", door), door)
        self.of("decision", door).pop()


@asynccontextmanager
async def panel(port, **options):
    nodelay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=nodelay, **options) as client:
        client.pending_calls_threshold = 1 << 30
        leaves = ("+/status", "+/score", "+/prompt", "+/decision", "_daemon/+/availability")
        await client.subscribe(
            [(f"streamver/{leaf}", 1) for leaf in leaves] + [("homeassistant/+/+/config", 1)]
        )
        own = Panel(client)
        listening = asyncio.create_task(own.listen())
        try:
            yield own
        finally:
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)


class Site:
    """A store and a broker, on which daemons can be started."""

    def __init__(self, folder, store, broker):
        self.folder, self.store, self.broker = folder, store, broker
        self.processes = [broker]

    def config(self, doors="[doors.front]", mqtt="", name="config", port=None):
        path = self.folder / f"{name}.toml"
        path.write_text(
            f'store = "{self.store}"\n[mqtt]\nport = {port or self.broker.port}\n{mqtt}\n{doors}\n'
        )
        return path

    def run(self, *command, **environment):
        log = self.folder / f"{len(self.processes)}.log"
        self.processes.append(Process(command, log, **environment).start())
        return self.processes[-1]

    def daemon(self, config=None, **environment):
        return self.run(program("streamverd"), "--config", config or self.config(), **environment)

    @asynccontextmanager
    async def open(self, doors="[doors.front]", **environment):
        """A running daemon, and a panel that has seen it ready."""
        self.verifier = self.daemon(self.config(doors), **environment)
        async with self.panel() as own:
            await own.state()
            yield own

    def panel(self, **options):
        return panel(self.broker.port, **options)

    def close(self):
        for process in reversed(self.processes):
            process.stop()
