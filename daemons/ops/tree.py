"""The files that `install` and `device` write, under `/` or another root."""

from pathlib import Path

from ...errors import StreamverError
from ...io.files import replacing
from ...settings import SYSTEM_CONFIG


class Tree:
    """Writes whole files, never outside its root, and lists them in `written`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.config = self.root / SYSTEM_CONFIG.relative_to("/")
        self.written: list[Path] = []

    def inside(self, path: Path) -> Path:
        """Return `path`, unless a link leads from it out of the root."""
        if not path.resolve().is_relative_to(self.root):
            raise StreamverError(f"{path} leads to {path.resolve()}, outside {self.root}")
        return path

    def write(self, path: Path, text: str, private: bool = False) -> None:
        """Replace a file. A private one is never readable by others, nor is a new folder for it."""
        path = self.inside(path).resolve()
        path.parent.mkdir(0o700 if private else 0o755, parents=True, exist_ok=True)
        with replacing(path, 0o600 if private else 0o644) as file:
            file.write(text.encode())
        self.written.append(path)

    def create(self, path: Path, text: str, private: bool = False) -> None:
        """Write a file unless it is there."""
        if not self.inside(path).exists():
            self.write(path, text, private)
