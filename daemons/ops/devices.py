"""The users of streamver's own broker: one for each device, with a generated password."""

import base64
import fcntl
import hashlib
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import SettingsError
from ...settings import Settings, load_settings
from . import acl
from .tree import Tree

# Each service is handed one folder, so it never sees another's password.
SERVICE_SECRETS = {"verifier": "secrets", "microphone": "mic-secrets", "relay": "relay-secrets"}
_OTHER_SECRETS = "device-secrets"
_FIRST_SERVICES = {"verifier": "verifier", "mic-front": "microphone", "relay-front": "relay"}
_ITERATIONS = 101  # mosquitto's own; the passwords are too long to guess


class Devices:
    """The broker's password file and ACL. Lines that were edited by hand are kept."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._folder = tree, tree.config.with_name("broker")
        self._passwd, self._acl = self._folder / "passwd", self._folder / "streamver.acl"

    def set_up(self, config: str, first_acl: str) -> None:
        """Write whatever the broker lacks. A user who was removed does not come back."""
        self._tree.create(self._folder / "mosquitto.conf", config, private=True)
        self._tree.create(self._acl, first_acl, private=True)
        if not self._passwd.exists():
            entries = []
            for user in acl.users(self._acl.read_text("utf-8")):
                path = self._password_file(user, _FIRST_SERVICES.get(user))
                self._tree.create(path, f"{_new_password()}\n", private=True)
                entries.append(_entry(user, path.read_text("utf-8").rstrip("\r\n")))
            self._tree.write(self._passwd, "".join(entries), private=True)
        with self._locked():
            old = self._acl.read_text("utf-8")
            if (new := acl.with_audio_topics(old, "verifier", self._settings())) != old:
                self._tree.write(self._acl, new, private=True)

    def listing(self) -> dict[str, list[str]]:
        """Every user's rights."""
        with self._locked():
            return acl.users(self._acl.read_text("utf-8"))

    def add(self, user: str, role: str, doors: Sequence[str], local: bool) -> Path:
        """Return the file with the new user's password: if `local`, where its service reads it."""
        if local and role not in SERVICE_SECRETS:
            raise SettingsError(f"--local is for the roles {', '.join(SERVICE_SECRETS)}")
        path = self._password_file(user, role if local else None)
        with self._locked():
            settings, text = self._settings(), self._acl.read_text("utf-8")
            if user in acl.users(text) or self._entries(user)[0]:
                raise SettingsError(f"the user {user!r} exists; to change it, remove it first")
            if path.exists():
                raise SettingsError(f"{path} exists; move it away, or choose another name")
            text = acl.with_user(text, user, acl.rights(role, doors, settings))
            text = acl.with_audio_topics(text, user if role == "verifier" else "verifier", settings)
            password = _new_password()
            self._tree.write(self._acl, text, private=True)
            self._tree.write(path, f"{password}\n", private=True)
            entries = self._entries(user)[1] + _entry(user, password)
            self._tree.write(self._passwd, entries, private=True)
        return path

    def remove(self, user: str) -> None:
        """Take away a user's login, rights and password file."""
        paths = [self._password_file(user, role) for role in (None, *SERVICE_SECRETS)]
        with self._locked():
            text, (own, others) = self._acl.read_text("utf-8"), self._entries(user)
            if not own and user not in acl.users(text):
                raise SettingsError(f"the broker has no user {user!r}; see `streamver device list`")
            self._tree.write(self._passwd, others, private=True)
            self._tree.write(self._acl, acl.without_user(text, user), private=True)
            for path in paths:
                path.unlink(missing_ok=True)

    def _settings(self) -> Settings:
        return load_settings(self._tree.config)

    def _entries(self, user: str) -> tuple[str, str]:
        """The password file's lines for this user, and for the others."""
        lines = [f"{line}\n" for line in self._passwd.read_text("utf-8").splitlines()]
        own = [line for line in lines if line.startswith(f"{user}:")]
        return "".join(own), "".join(line for line in lines if line not in own)

    def _password_file(self, user: str, service: str | None) -> Path:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", user):
            raise SettingsError(
                f"the user {user!r} must be 1 to 64 ASCII letters, digits, '-' or '_', "
                "starting with a letter or digit"
            )
        folder = self._tree.config.with_name(SERVICE_SECRETS.get(service or "", _OTHER_SECRETS))
        return self._tree.inside(folder / f"{user}.password")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._tree.inside(self._passwd).exists():
            raise SettingsError(f"there is no {self._passwd}; run `streamver install` first")
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _new_password() -> str:
    return secrets.token_hex(16)


def _entry(user: str, password: str) -> str:
    """A line as mosquitto_passwd writes it; that program need not be installed yet."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    encoded = "$".join(base64.b64encode(part).decode() for part in (salt, digest))
    return f"{user}:$7${_ITERATIONS}${encoded}\n"
