"""A bar that counts nothing but speech, while someone is recorded."""

from typing import Any

from tqdm import tqdm

from .common import tell


class SpeechBar:
    """The terminal's `operations.Progress`."""

    def __init__(self) -> None:
        self._bar: Any = None

    def say(self, text: str) -> None:
        """Print a line below the bar."""
        self.close()
        tell(text)

    def speech(self, seconds: float, wanted: float) -> None:
        """Move the bar."""
        if self._bar is None:
            form = "speech {bar:30} {n:.1f} of {total:.0f} s"
            self._bar = tqdm(total=wanted, bar_format=form, disable=None)
        self._bar.update(seconds - self._bar.n)

    def close(self) -> None:
        """End the bar's line."""
        if self._bar is not None:
            self._bar = self._bar.close()
