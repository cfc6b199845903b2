"""The pages of the history."""

import math
from datetime import date, datetime, time
from typing import NamedTuple

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from ...names import clean_name
from ...speakers.history import CHANGES, REFUSALS, Details, Filter
from .site import site

_PER_PAGE = 50
_GROUPS = {"refused": REFUSALS, "changes": CHANGES}
_LEFT, _RIGHT, _TOP, _BOTTOM = 10, 350, 24, 160  # of the chart's area

pages = Blueprint("history", __name__, url_prefix="/history")


class Chart(NamedTuple):
    """An attempt's evidence against its seconds of speech, in the picture's coordinates."""

    points: list[tuple[float, float]]
    bound_y: float
    zero_y: float
    seconds: list[tuple[int, float]]  # each label, and its place


@pages.get("")
def index() -> ResponseReturnValue:
    """The events that pass the filters, newest first."""
    chosen = {word: request.args.get(word, "").strip() for word in ("name", "door", "what", "day")}
    before, what = math.inf, chosen["what"]
    if day := request.args.get("day", None, date.fromisoformat):
        before = datetime.combine(
            min(max(day, date(1971, 1, 1)), date(2200, 1, 1)), time.max
        ).timestamp()
    wanted = Filter(
        clean_name(chosen["name"]) if chosen["name"] else None,
        chosen["door"],
        _GROUPS.get(what, (what,) if what else ()),
        request.args.get("before", before, float),
        request.args.get("id", 0, int) % 2**62,
    )
    (events,) = site().store.history.events(wanted, limit=_PER_PAGE + 1)
    return render_template(
        "history.html",
        site=site(),
        chosen=chosen,
        names=sorted(record.name for record in site().records().values()),
        events=events[:_PER_PAGE],
        has_more=len(events) > _PER_PAGE,
    )


@pages.get("/<int:number>")
def attempt(number: int) -> ResponseReturnValue:
    """One event, with the trace of its evidence."""
    event = site().store.history.event(number) or abort(404, "That is no longer in the history.")
    return render_template("attempt.html", event=event, chart=_chart(event.details))


def _chart(details: Details) -> Chart | None:
    if not details.trace or details.accept_above is None:
        return None
    values = [0, details.accept_above, *(evidence for _, evidence in details.trace)]
    low, high, length = min(values) - 1, max(values) + 1, math.floor(details.trace[-1][0]) + 1

    def x(seconds: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * seconds / length, 1)

    def y(evidence: float) -> float:
        return round(_TOP + (_BOTTOM - _TOP) * (high - evidence) / (high - low), 1)

    points = [(x(seconds), y(evidence)) for seconds, evidence in details.trace]
    return Chart(points, y(details.accept_above), y(0), [(n, x(n)) for n in range(length + 1)])
