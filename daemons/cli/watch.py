"""`streamver watch`: every door on one live screen, from what the daemons publish."""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass

import aiomqtt
import msgspec
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ...errors import StreamverError
from ...messages import Decision, Prompt, Score
from ...settings import Settings, topic
from ..mqtt.broker import Broker, MissingRightError, is_bad_login, until_lost
from ..mqtt.heartbeat import Heartbeat, Status, daemon_topic
from ..ops.systemd import until_stopped

COLOURS = {"accept": "green", "reject": "red", "undecided": "yellow"}
_WIDTH = 21
_SILENT_SECONDS = 2.0
_DOOR_LEAVES = ("status", "score", "decision", "prompt")


@dataclass
class _Row:
    status: Status | None = None
    score: Score | None = None
    prompt: Prompt | None = None
    beat: Heartbeat | None = None
    beat_at: float = 0.0


class Board:
    """The latest of everything. Names and details are only ever shown as plain text."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, _Row] = defaultdict(_Row)
        self._decisions: deque[Decision] = deque(maxlen=8)
        self.heard: set[str] = set()  # the last levels of topics

    def hear(self, message: aiomqtt.Message) -> None:
        """Take in a message; one that is not ours is passed over."""
        _, door, *_, leaf = message.topic.value.split("/")
        self.heard.add(leaf)
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if leaf == "heartbeat":
                beat = msgspec.json.decode(message.payload, type=Heartbeat)
                for name in beat.levels_db:
                    self._rows[name].beat, self._rows[name].beat_at = beat, time.monotonic()
            elif leaf == "status":
                self._rows[door].status = msgspec.json.decode(message.payload, type=Status)
            elif leaf == "score":
                self._rows[door].score = msgspec.json.decode(message.payload, type=Score)
            elif leaf == "prompt":
                self._rows[door].prompt = msgspec.json.decode(message.payload, type=Prompt)
            elif leaf == "decision":
                decision = msgspec.json.decode(message.payload, type=Decision)
                self._decisions.appendleft(decision)
                row = self._rows[door]
                if row.prompt and row.prompt.attempt == decision.attempt:
                    row.prompt = None

    def __rich__(self) -> Group:
        table = Table("Door", "State", "Input", "Speech", "Evidence", "Lag", box=None)
        details = []
        for door, row in sorted(self._rows.items()):
            alive = row.beat if time.monotonic() - row.beat_at < _SILENT_SECONDS else None
            state = row.status.state if row.status and alive else "offline"
            level = alive.levels_db.get(door) if alive else None
            dead = row.status and row.status.microphone == "dead"
            table.add_row(
                Text(door),
                Text(state, "green" if state == "ready" else "yellow"),
                "dead"
                if dead
                else ""
                if level is None
                else f"{'|' * ((level + 70) // 10):7}{level} dB",
                f"{row.score.speech_seconds:.1f} s" if row.score else "",
                gauge(row.score) if row.score else "",
                f"{1000 * alive.lag_seconds:.0f} ms" if alive else "",
            )
            if row.status and row.status.detail:
                details.append(Text(f"{door}: {row.status.detail}", "yellow"))
            if alive and row.prompt and row.prompt.words:
                details.append(Text(f"{door}: say {' '.join(row.prompt.words)}", "bold"))
        return Group(table, *details, "", *map(describe, self._decisions))


def gauge(score: Score) -> Text:
    """The evidence as a mark between the bound for a reject and that for an accept."""
    if score.evidence is None:
        return Text(f"[{'-' * _WIDTH}]")
    share = (score.evidence - score.reject_below) / (score.accept_above - score.reject_below)
    place = round((_WIDTH - 1) * min(max(share, 0), 1))
    left, right = ("-" * place, "red"), ("-" * (_WIDTH - 1 - place), "green")
    return Text.assemble("[", left, ("O", "bold"), right, f"] {score.evidence:+.1f}")


def describe(decision: Decision) -> Text:
    """One line for a decision."""
    clock = time.strftime("%H:%M:%S", time.localtime(decision.time))
    verdict = decision.decision.upper(), f"bold {COLOURS[decision.decision]}"
    why = f"{decision.reason}, after {decision.speech_seconds:.1f} s of speech"
    if decision.locked_seconds:
        why += f"; locked out for {decision.locked_seconds} s"
    return Text.assemble(
        f"{clock} {decision.door}: ", verdict, f" {decision.speaker or 'someone'} ({why})"
    )


def _check_rights(heard: set[str], broker: Broker, has_login: bool) -> None:
    """A broker withholds in silence. But every daemon retains a status and an availability."""
    statuses, daemons = topic("+", "status"), "streamver/_daemon/#"
    must = f"the broker's ACL must let {broker.user} read"
    if "heartbeat" in heard and "status" not in heard:
        raise MissingRightError(f"{must} {statuses}")
    if not heard & {"heartbeat", "availability"}:
        if heard:
            raise MissingRightError(f"{must} {daemons}")
        if has_login:
            raise MissingRightError(f"no daemon is running, or {must} {statuses} and {daemons}")


def watch(settings: Settings) -> None:
    """Show the board until interrupted."""
    broker, board = Broker(settings.mqtt), Board()
    topics = [topic("+", leaf) for leaf in _DOOR_LEAVES]
    topics += [daemon_topic("+", leaf) for leaf in ("heartbeat", "availability")]
    is_proven = False

    async def follow() -> None:
        nonlocal is_proven
        try:
            async with broker.connect(board.hear) as client:
                await client.subscribe([(name, 0) for name in topics])
                if not is_proven:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(until_lost(client), _SILENT_SECONDS)
                    _check_rights(board.heard, broker, bool(settings.mqtt.username))
                    is_proven = True
                await until_lost(client)
        except aiomqtt.MqttError as error:
            if is_bad_login(error):
                raise StreamverError(broker.explain(error)) from error
            raise

    async def show() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(broker.keep_trying(follow), name="broker")
            with Live(board, auto_refresh=False) as screen:
                while True:
                    screen.refresh()
                    await asyncio.sleep(0.1)

    asyncio.run(until_stopped(show()))
