"""The pages about people."""

import re
from tempfile import TemporaryFile

from flask import Blueprint, abort, flash, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from ...speakers import people
from ...speakers.history import Filter
from ...speakers.store import Record
from . import advice
from .site import site

_PER_PAGE = 30
_N_RECENT = 10

pages = Blueprint("people", __name__, url_prefix="/people")


@pages.get("")
def index() -> ResponseReturnValue:
    """Everyone whose name or card has the text that is searched for."""
    text, records = request.args.get("q", "").strip(), site().records().values()
    found = sorted(
        (
            own
            for own in records
            if any(text.casefold() in word.casefold() for word in (own.name, *own.cards))
        ),
        key=lambda own: own.name.casefold(),
    )
    n_pages = -(-len(found) // _PER_PAGE)
    page = max(min(request.args.get("page", 1, int), n_pages), 1)
    shown = found[(page - 1) * _PER_PAGE :][:_PER_PAGE]
    return render_template(
        "people.html",
        text=text,
        n_found=len(found),
        page=page,
        n_pages=n_pages,
        people=list(zip(shown, advice.standings(site().store, shown), strict=True)),
    )


@pages.get("/<key>")
def person(key: str) -> ResponseReturnValue:
    """How someone fares, and all that can be done for them."""
    record, store = record_of(key), site().store
    (events,) = store.history.events(Filter(record.name), limit=_N_RECENT)
    (standing,) = advice.standings(store, [record])
    return render_template("person.html", record=record, standing=standing, events=events)


@pages.post("/<key>/cards")
def cards(key: str) -> ResponseReturnValue:
    """Set the numbers that stand for them in a claim."""
    numbers = filter(str.strip, re.split(r"[,\r\n]", request.form["cards"]))
    people.set_cards(site().store, record_of(key).name, numbers, site().records().values())
    flash("The cards are saved.")
    return redirect(url_for(".person", key=key), 303)


@pages.post("/<key>/export")
def export(key: str) -> ResponseReturnValue:
    """Download all that is kept about them."""
    name, file = record_of(key).name, TemporaryFile()  # noqa: SIM115
    people.export(site().store, name, file)
    file.seek(0)
    safe = re.sub(r"[^\w -]", "_", name)
    return send_file(file, "application/zip", as_attachment=True, download_name=f"{safe}.zip")


@pages.post("/<key>/remove")
def remove(key: str) -> ResponseReturnValue:
    """Delete their recordings, and their name from the history."""
    site().store.remove(record_of(key).name)
    flash("Removed, with their recordings.")
    return redirect(url_for(".index"), 303)


def record_of(key: str) -> Record:
    """Pages name people by key, so that no name has to be part of a path."""
    return site().records().get(key) or abort(404, "Nobody like that is enrolled.")
