"""`streamver watch`: every door on one live screen, from what the daemons publish."""

import asyncio
import time
from contextlib import suppress

import aiomqtt
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ...errors import StreamverError
from ...messages import Decision, Score
from ...settings import Settings, topic
from ..mqtt.board import SILENT_SECONDS, TOPICS, Board
from ..mqtt.broker import Broker, MissingRightError, is_bad_login, until_lost
from ..ops.systemd import until_stopped

COLOURS = {"accept": "green", "reject": "red", "undecided": "yellow"}
_WIDTH = 21


def _screen(board: Board) -> Group:
    """Names and details are only ever shown as plain text."""
    table, details = Table("Door", "State", "Input", "Speech", "Evidence", "Lag", box=None), []
    for door, row in sorted(board.rows.items()):
        is_alive, level = row.state != "offline", row.level_db
        heard = (
            f"{'|' * ((level + 70) // 10):7}{level} dB" if is_alive and level is not None else ""
        )
        table.add_row(
            Text(door),
            Text(row.state, "green" if row.state == "ready" else "yellow"),
            "dead" if row.status and row.status.microphone == "dead" else heard,
            f"{row.score.speech_seconds:.1f} s" if row.score else "",
            gauge(row.score) if row.score else "",
            f"{1000 * row.lag_seconds:.0f} ms" if is_alive else "",
        )
        if row.status and row.status.detail:
            details.append(Text(f"{door}: {row.status.detail}", "yellow"))
        if is_alive and row.prompt and row.prompt.words:
            details.append(Text(f"{door}: say {' '.join(row.prompt.words)}", "bold"))
    return Group(table, *details, "", *map(describe, board.decisions))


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
    is_proven = False

    async def follow() -> None:
        nonlocal is_proven
        try:
            async with broker.connect(board.hear) as client:
                await client.subscribe(TOPICS)
                if not is_proven:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(until_lost(client), SILENT_SECONDS)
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
            with Live(auto_refresh=False) as screen:
                while True:
                    screen.update(_screen(board), refresh=True)
                    await asyncio.sleep(0.1)

    asyncio.run(until_stopped(show()))
