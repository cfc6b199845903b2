"""Who may use the console: one password, and the sessions that it has opened."""

import logging
import math
import secrets
import threading
import time
from pathlib import Path

from flask import Blueprint, current_app, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.security import check_password_hash, generate_password_hash

from ...errors import StoreError, StreamverError
from ...io.files import replacing
from ...speakers.store import Store
from ..door.lockout import Streak

MIN_PASSWORD = 12  # characters
SESSION_SECONDS = 8 * 3600
_METHOD = "scrypt:32768:8:3"  # one of OWASP's settings; it takes 32 MB

pages = Blueprint("access", __name__)
log = logging.getLogger(__name__)


def set_password(store: Store, password: str) -> None:
    """Keep its hash in the store: whoever can write there can enrol anyway."""
    if len(password) < MIN_PASSWORD:
        raise StreamverError(f"the password needs {MIN_PASSWORD} characters or more")
    with store.locked(), replacing(_path(store)) as file:
        file.write(generate_password_hash(password, _METHOD).encode())


class Access:
    """Failures count together, wherever they come from: an address is easily changed."""

    def __init__(self, store: Store) -> None:
        self._path, self._failures, self._lock = _path(store), Streak(), threading.Lock()
        self._sessions: dict[str, tuple[float, str]] = {}  # when each ends, and its password's hash
        self._hash()

    def sign_in(self, password: str) -> str | None:
        """Return a new session's token, if the password is right and may be tried."""
        with self._lock:
            now, hashed = time.monotonic(), self._hash()
            if self.locked_seconds():
                return None
            if not check_password_hash(hashed, password):
                self._failures.fail(now, is_strike=False)
                return None
            self._failures.succeed(now)
            self._sessions = {
                key: own for key, own in self._sessions.copy().items() if own[0] > now
            }
            self._sessions[token := secrets.token_urlsafe()] = now + SESSION_SECONDS, hashed
            return token

    def locked_seconds(self) -> int:
        """For how long no password is tried."""
        return math.ceil(self._failures.seconds_left(time.monotonic()))

    def admits(self, token: str) -> bool:
        """A session ends with its time, or when the password changes."""
        ends, hashed = self._sessions.get(token, (-math.inf, ""))
        return time.monotonic() < ends and hashed == self._hash()

    def sign_out(self, token: str) -> None:
        """End a session, also for anyone who has copied its cookie."""
        self._sessions.pop(token, None)

    def _hash(self) -> str:
        try:
            hashed = self._path.read_text("ascii", "replace")
        except FileNotFoundError:
            hashed = ""
        except OSError as error:
            raise StoreError(f"cannot read {self._path}: {error.strerror}") from error
        if not hashed.startswith("scrypt:"):
            raise StoreError("the console has no password; run `streamver web --set-password`")
        return hashed


def is_signed_in() -> bool:
    """Whether this request belongs to a session."""
    return _access().admits(session.get("token", ""))


@pages.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    """Ask for the password."""
    if request.method == "GET":
        return render_template("sign_in.html")
    if token := _access().sign_in(request.form.get("password", "")):
        session.clear()
        session["token"] = token
        return redirect(url_for("doors.index"), 303)
    log.warning("a sign-in from %s has failed", request.remote_addr)
    if seconds := _access().locked_seconds():
        error = f"Too many wrong passwords. Try again in {seconds} seconds."
        return render_template("sign_in.html", error=error), 429, {"Retry-After": str(seconds)}
    return render_template("sign_in.html", error="That is not the password."), 401


@pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    """End the session."""
    _access().sign_out(session.pop("token", ""))
    return redirect(url_for("access.sign_in"), 303)


def _access() -> Access:
    own: Access = current_app.extensions["access"]
    return own


def _path(store: Store) -> Path:
    return store.root / "console.password"
