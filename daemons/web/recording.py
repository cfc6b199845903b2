"""The pages that start an enrolment or a calibration, and follow it."""

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ...errors import StreamverError
from ...names import clean_name
from ...settings import MIN_VOICES
from ...speakers.people import enrolled
from ...speakers.store import key_of
from .people import record_of
from .site import site
from .tasks import Task

_MAX_GUESTS = 20
_MAX_BLOCK_BYTES = 1 << 19

pages = Blueprint("recording", __name__)


@pages.get("/people/new")
@pages.get("/people/<key>/record")
def enrolment_form(key: str | None = None) -> ResponseReturnValue:
    """Ask who is to be recorded, and how."""
    record = record_of(key) if key else None
    return render_template("enrol.html", record=record, doors=site().settings.doors)


@pages.post("/enrol")
def enrol() -> ResponseReturnValue:
    """Start an enrolment."""
    settings, name = site().settings, clean_name(request.form["name"])
    mode, how = request.form.get("mode", "new"), request.form["how"]
    key, door = key_of(name), how.removeprefix("door ") if how.startswith("door ") else None
    if mode != "new":
        enrolled(site().store, name)
    elif site().store.stamp(key):
        raise StreamverError(f"{name} is enrolled already; add a recording from their page")
    files = _uploads() if how == "file" else []

    def run(task: Task) -> list[str]:
        from . import work

        return work.enrol(task, settings, name, mode, door, files)

    back = url_for(".enrolment_form", key=None if mode == "new" else key)
    task = Task(f"Recording {name}", back, url_for("people.person", key=key))
    site().tasks.start(task, run)
    return redirect(url_for(".follow", task_id=task.id), 303)


@pages.route("/doors/<door>/calibrate", methods=["GET", "POST"])
def calibrate(door: str) -> ResponseReturnValue:
    """Ask for guests' voices, and start a calibration."""
    (settings := site().settings).door(door)
    if request.method == "GET":
        return render_template("calibrate.html", door=door, least=MIN_VOICES, most=_MAX_GUESTS)
    n_guests = request.form.get("guests", 0, int)
    files = _uploads() if request.form["how"] == "file" else []
    if not MIN_VOICES <= (len(files) or n_guests) <= _MAX_GUESTS:
        raise StreamverError(
            f"calibrating takes {MIN_VOICES} to {_MAX_GUESTS} guests, one per file"
        )

    def run(task: Task) -> list[str]:
        from . import work

        return work.calibrate(task, settings, door, n_guests, files)

    task = Task(f"Calibrating {door}", url_for(".calibrate", door=door), url_for("doors.index"))
    site().tasks.start(task, run)
    return redirect(url_for(".follow", task_id=task.id), 303)


@pages.get("/recordings/<task_id>")
def follow(task_id: str) -> ResponseReturnValue:
    """Show how it is going, and then how it went."""
    return render_template("task.html", task=_task(task_id))


@pages.post("/recordings/<task_id>/audio")
def hear(task_id: str) -> ResponseReturnValue:
    """Take 16-bit samples from the browser's microphone."""
    request.max_content_length = _MAX_BLOCK_BYTES
    if not (task := _task(task_id)).wants_audio:
        return "", 410
    if len(pcm := request.get_data()) % 2:
        abort(400, "The audio ends in half a sample.")
    task.hear(pcm, request.args.get("rate", 0, int))
    return "", 204


@pages.post("/recordings/<task_id>/cancel")
def cancel(task_id: str) -> ResponseReturnValue:
    """Stop it, and store nothing."""
    _task(task_id).cancel()
    return redirect(url_for(".follow", task_id=task_id), 303)


def _task(task_id: str) -> Task:
    return site().tasks.all.get(task_id) or abort(404, "That recording is no longer known.")


def _uploads() -> list[tuple[bytes, str]]:
    files = [
        (file.read(), file.filename) for file in request.files.getlist("files") if file.filename
    ]
    if not files:
        raise StreamverError("no file was chosen")
    return files
