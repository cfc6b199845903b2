"""The `streamverd` command."""

import argparse
import asyncio
import gc
import logging
import os
import sys
from pathlib import Path
from typing import NoReturn

from ...cli.common import run
from ...errors import SettingsError
from ...settings import SYSTEM_CONFIG, find_config
from ..ops.systemd import until_stopped

_RESTARTED = "STREAMVER_RESTARTED"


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
        from ...dsp.kernel import start_without_scipy
        from ..service import Service

        start_without_scipy()
        asyncio.run(until_stopped(Service(args.config, _shed_memory).run()))
        return None

    run("streamverd", serve, logging.INFO)


def _shed_memory() -> None:
    """The compiler keeps 150 MB, so after compiling start again, from its cache."""
    from ...dsp.kernel import has_compiled

    if has_compiled() and not os.environ.get(_RESTARTED):
        os.execve(sys.executable, sys.orig_argv, os.environ | {_RESTARTED: "1"})
    gc.freeze()  # or every full collection would hold up the doors to look at numba's objects


if __name__ == "__main__":
    main()
