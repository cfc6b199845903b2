"""Open a door when streamver accepts: relay.py --door front -- gpioset -m time -s 3 0 17=1

The command after `--` drives the relay. It should release it by itself, so that no failure here
can leave the door open. The rules that any hardware has to follow are all in `Gate`.
"""

import argparse
import asyncio
import json
import ssl
import time
from pathlib import Path

import aiomqtt

MAX_AHEAD_SECONDS = 5  # a decision lasts 3 s; one that claims more shows that a clock is wrong


class Gate:
    """Decides which messages open the door. Silence, like everything else, is refusal."""

    def __init__(self, door: str) -> None:
        self._door = door
        self._used: dict[str, float] = {}

    def opens(self, payload: bytes, retained: bool, now: float) -> bool:
        """True for an accept at this door that is fresh and has not been acted on."""
        self._used = {attempt: until for attempt, until in self._used.items() if until >= now}
        try:
            decision = json.loads(payload)
            accepted = decision["decision"] == "accept" and decision["door"] == self._door
            fresh = now < decision["expires"] < now + MAX_AHEAD_SECONDS
            attempt = repr(decision["attempt"])
        except (ValueError, KeyError, TypeError, RecursionError):
            return False
        if retained or not accepted or not fresh or attempt in self._used:
            return False
        self._used[attempt] = decision["expires"]
        return True


async def serve(args: argparse.Namespace) -> None:
    """Follow the decision topic for ever, with a clean session each time."""
    gate = Gate(args.door)
    password = args.password_file and args.password_file.read_text().strip()
    local = args.host in ("127.0.0.1", "localhost", "::1") and not args.ca_file
    tls = None if local else ssl.create_default_context(cafile=args.ca_file)
    port = args.port or (1883 if local else 8883)
    while True:
        login = {"username": args.username, "password": password, "tls_context": tls}
        try:
            async with aiomqtt.Client(args.host, port, clean_session=True, **login) as client:
                await client.subscribe(f"streamver/{args.door}/decision", qos=1)
                print("listening", flush=True)
                async for message in client.messages:
                    if gate.opens(message.payload, message.retain, time.time()):
                        await (await asyncio.create_subprocess_exec(*args.command)).wait()
        except aiomqtt.MqttError as error:
            print("no broker:", error, flush=True)
            await asyncio.sleep(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--door", required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int)
    parser.add_argument("--ca-file")
    parser.add_argument("--username")
    parser.add_argument("--password-file", type=Path)
    parser.add_argument("command", nargs="+")
    asyncio.run(serve(parser.parse_args()))
