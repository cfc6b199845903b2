"""Run a command on each accept: relay.py --door front -- curl -X POST http://strike.lan/pulse

For hardware that times its own pulse. Nothing here releases it, so for a relay on a GPIO pin, use
streamver-relay. The rules that any hardware has to follow are all in `Gate`.
"""

import argparse
import asyncio
import ssl
import time
from pathlib import Path

import aiomqtt
from streamver.daemons.ops.gate import Gate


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
