"""`streamver history`."""

import time
from argparse import Namespace
from contextlib import suppress

from ..errors import StoreError
from ..names import clean_name
from ..speakers.history import Event, Filter
from ..speakers.store import Store
from .common import Add, settings_of, tell


def add_commands(add: Add) -> None:
    """Describe the command to the parser."""
    parser = add("history", history, "show past decisions, enrolments, removals and unlocks")
    parser.add_argument("--json", action="store_true", help="one object a line, with all details")
    parser.add_argument("--name", help="only this person's")
    parser.add_argument("--door", help="only this door's")
    parser.add_argument("--last", type=int, default=1_000, metavar="N", help="default: 1000")


def history(args: Namespace) -> None:
    """Print the latest events, the oldest first."""
    store = Store(settings_of(args).store)
    with suppress(StoreError):
        store.update_history()  # someone's file may have been deleted while no daemon ran
    wanted = Filter(args.name and clean_name(args.name), args.door)
    (events,) = store.history.events(wanted, limit=min(max(args.last, 0), 2**62))
    for event in reversed(events):
        print(event.as_json().decode() if args.json else _line(event))
    if not events:
        tell(f"There is no such history in {store.root}. The daemon keeps it.")
    elif len(events) == args.last:
        tell(f"These are the last {args.last}; --last N shows more.")


def _line(event: Event) -> str:
    clock, details = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time)), event.details
    who = event.speaker or ("(removed)" if event.is_removed else "-")
    columns = [clock, event.door or "-", who, details.decision or event.what]
    if details.decision:
        columns += [event.what, f"{details.speech_seconds:.1f} s", f"attempt {details.attempt!r}"]
    return "\t".join(columns)
