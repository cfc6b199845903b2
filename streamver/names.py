"""The names that users give to people, doors and daemons."""

import re
import unicodedata

from .errors import SettingsError, StoreError

MAX_NAME = 100


def clean_name(name: str) -> str:
    """Return the one spelling under which a speaker is stored, or refuse the name."""
    name = unicodedata.normalize("NFC", name).strip()
    has_control = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name)
    if not 1 <= len(name) <= MAX_NAME or has_control:
        raise StoreError(f"a name must be 1 to {MAX_NAME} characters on one line: {name[:120]!r}")
    return name


def check_topic_level(what: str, name: str) -> None:
    """Refuse a name that would not stay one level of a topic, or one file name."""
    if not re.fullmatch(r"[^\W_][\w -]{0,63}", name):
        raise SettingsError(
            f"the {what} {name!r} must be 1 to 64 letters, digits, spaces, '-' or '_', "
            "starting with a letter or digit"
        )
