"""The page of doors: their live state, and what to mend."""

from collections.abc import Iterator

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ...speakers.people import lacks_voices
from ..door.unlocking import unlock as ask_to_unlock
from ..mqtt.board import Row
from .site import site
from .wording import STATES, sentence

pages = Blueprint("doors", __name__)


@pages.get("/")
def index() -> ResponseReturnValue:
    """Every door in the settings."""
    own, peers = site(), site().peers()
    rows = {door: own.board.rows.get(door, Row()) for door in own.settings.doors}
    return render_template(
        "doors.html",
        site=own,
        rows=rows,
        has_people=bool(peers),
        faults={door: list(_faults(door, row)) for door, row in rows.items()},
        problems={
            problem: 1 for row in rows.values() if row.status for problem in row.status.problems
        },
        uncalibrated={door for door in rows if lacks_voices(own.settings, door, peers)},
    )


@pages.post("/unlock")
def unlock() -> ResponseReturnValue:
    """End the lockouts of a name, of a door, or of a name at a door."""
    name, door, relearn = (request.args.get(word) for word in ("name", "door", "relearn"))
    is_done = ask_to_unlock(site().settings, name, door, bool(relearn))
    done = "The door will learn its usual loudness afresh." if relearn else "The lockout has ended."
    flash(done if is_done else "The door service is not running. It will do this when it starts.")
    return redirect(url_for(".index"), 303)


def _faults(door: str, row: Row) -> Iterator[str]:
    if advice := STATES.get(row.state, ("", "", ""))[2]:
        yield advice
    if not row.status or row.state == "offline":
        return
    if row.status.detail:
        yield sentence(row.status.detail)
    if row.status.microphone == "dead":
        yield "The microphone sends only silence. Check that it is not muted, and its cable."
    if row.status.microphone == "idle" and site().settings.doors[door].mode == "listen":
        yield "No sound arrives, though this door should listen all the time."
    if row.status.packets.get("malformed", 0) > 10:
        yield "Audio arrives in another format than the door's settings name."
