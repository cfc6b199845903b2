"""The `streamver-relay` command: switches a GPIO pin on for a while at each accept."""

import argparse
import asyncio
import logging
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

import aiomqtt

from ...cli.common import run
from ...names import check_topic_level
from ...settings import SYSTEM_CONFIG, topic
from ..mqtt.broker import Broker, until_lost
from ..ops.gate import Gate
from ..ops.pin import Pulser, open_pin
from ..ops.relay_settings import load_relay_settings
from ..ops.systemd import notify, unescaped, until_stopped

_STATUS_SECONDS = 2.0

log = logging.getLogger(__name__)


def main() -> NoReturn:
    """Follow a door's decisions until stopped."""
    parser = argparse.ArgumentParser("streamver-relay", description="Open a door on an accept.")
    default = SYSTEM_CONFIG.with_name("relay.toml")
    parser.add_argument("--config", type=Path, metavar="FILE", default=default)
    parser.add_argument("--door", required=True, type=unescaped)
    parser.add_argument("--off", action="store_true", help="switch the relay off, then end")
    args = parser.parse_args()

    def serve() -> None:
        check_topic_level("door name", args.door)
        mqtt, pin = load_relay_settings(args.config, args.door)
        with open_pin(pin) as switch:  # first, so that no fault in the login leaves it on
            if not args.off:
                broker = Broker(mqtt)
                with closing(Pulser(switch, pin.seconds)) as pulser:
                    asyncio.run(until_stopped(_serve(broker, args.door, pulser)))

    run("streamver-relay", serve, logging.INFO)


async def _serve(broker: Broker, door: str, pulser: Pulser) -> None:
    gate, decisions, status = Gate(door), topic(door, "decision"), topic(door, "status")
    has_status = False

    def hear(message: aiomqtt.Message) -> None:
        nonlocal has_status
        if message.topic.value != decisions:
            has_status = True
        elif (refusal := gate.refusal(message.payload, message.retain, time.time())) is None:
            log.info("opening %s", door)
            pulser.pulse()
        elif refusal:
            log.warning("ignored an accept: %s", refusal)

    async def follow() -> None:
        async with broker.connect(hear) as client:
            await client.subscribe([(decisions, 1), (status, 0)])
            log.info("listening to %s", decisions)
            with suppress(TimeoutError):
                async with asyncio.timeout(_STATUS_SECONDS):
                    await until_lost(client)
            if not has_status:  # the verifier may yet start, so carry on
                log.warning(
                    "no daemon serves %r, or the broker's ACL must let %s read %s and %s",
                    *(door, broker.user, decisions, status),
                )
            await until_lost(client)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(pulser.run(), name="pin")
        tasks.create_task(broker.keep_trying(follow), name="broker")
        while True:
            notify("READY=1\nWATCHDOG=1")
            await asyncio.sleep(1)


if __name__ == "__main__":
    main()
