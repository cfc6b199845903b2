"""The `streamverd` command."""

import argparse
import asyncio
import logging
from pathlib import Path
from typing import NoReturn

from ...cli.common import run
from ...errors import SettingsError
from ...settings import SYSTEM_CONFIG, find_config
from ..ops.systemd import until_stopped


def main() -> NoReturn:
    """Run the verifier daemon, or check that it could run."""
    parser = argparse.ArgumentParser("streamverd", description="The speaker verifier daemon.")
    parser.add_argument("--config", type=Path, metavar="FILE", default=find_config())
    parser.add_argument("--check", action="store_true", help="try everything and say what to mend")
    args = parser.parse_args()

    def serve() -> int | None:
        if not args.config:
            raise SettingsError(f"there is no {SYSTEM_CONFIG}; name a file with --config")
        if args.check:
            from .check import check

            return asyncio.run(check(args.config))
        from ..service import Service

        asyncio.run(until_stopped(Service(args.config).run()))
        return None

    run("streamverd", serve, logging.INFO)


if __name__ == "__main__":
    main()
