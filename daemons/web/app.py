"""The application, and the checks that every request passes."""

import secrets
from http import HTTPStatus

from flask import Flask, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, SecurityError

from ...errors import StreamverError, UnknownSpeakerError
from ...speakers.store import key_of
from . import access, doors, history, people, recording, wording
from .site import Site, site

MAX_UPLOAD_BYTES = 50 << 20
_MAX_SIGN_IN_BYTES = 4 << 10
_OPEN_TO_ALL = ("access.sign_in", "static")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_app(own: Site) -> Flask:
    """Raise StreamverError if there is no password yet."""
    app, web = Flask(__package__), own.settings.web
    app.extensions.update(site=own, access=access.Access(own.store))
    app.config.update(
        SECRET_KEY=secrets.token_bytes(32),  # so a restart signs everyone out
        SESSION_COOKIE_NAME="__Host-streamver" if web.cert_file else "streamver",
        SESSION_COOKIE_SAMESITE="Strict",
        SESSION_COOKIE_SECURE=bool(web.cert_file),
        TRUSTED_HOSTS=["localhost", "127.0.0.1", *map(in_url, (web.host, *web.names))],
        MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES,
        WTF_CSRF_TIME_LIMIT=None,  # the session's is enough
    )
    app.before_request(_admit)  # before the token's check, which reads the body
    CSRFProtect(app)
    app.after_request(_harden)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(StreamverError, _explain)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(wording=wording, key_of=key_of, max_mb=MAX_UPLOAD_BYTES >> 20)
    for module in (access, doors, people, recording, history):
        app.register_blueprint(module.pages)
    return app


def in_url(host: str) -> str:
    """An IPv6 address stands in brackets."""
    return f"[{host}]" if ":" in host else host


def _admit() -> ResponseReturnValue | None:
    if isinstance(request.routing_exception, SecurityError):
        text = "This name is not among `names` under [web] in streamver's settings.\n"
        return Response(text, HTTPStatus.BAD_REQUEST, mimetype="text/plain")
    if request.endpoint in _OPEN_TO_ALL:
        request.max_content_length = _MAX_SIGN_IN_BYTES
    elif not access.is_signed_in():
        return redirect(url_for("access.sign_in"), HTTPStatus.SEE_OTHER)
    else:
        g.is_signed_in = True
        site().reload()
    return None


def _harden(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.cache_control.no_store = True
    return response


def _explain(error: HTTPException | StreamverError) -> ResponseReturnValue:
    match error:
        case CSRFError():
            text, status = "That page was out of date. Go back, reload it and try again.", 400
        case RequestEntityTooLarge():
            text, status = f"That is too large. Files may have {MAX_UPLOAD_BYTES >> 20} MB.", 413
        case HTTPException():
            text, status = str(error.description), error.code or 500
        case _:
            text, status = str(error), 404 if isinstance(error, UnknownSpeakerError) else 400
    return render_template("error.html", text=text), status
