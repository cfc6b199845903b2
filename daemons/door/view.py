"""What a door knows of the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...speakers.snapshot import Candidates, Member, Snapshot


@dataclass(frozen=True)
class View:
    """It is built off the event loop, and replaced whole."""

    snapshot: Snapshot = field(default_factory=Snapshot)
    faults: Mapping[str, str] = field(default_factory=dict)  # by key, the guards' own as well
    site: Member | None = None
    anyone: Candidates | None = None  # for attempts with no name
    version: object = None  # of the store, when `anyone` was laid out
    fault: str = ""  # why no attempt could succeed at this door
    problems: tuple[str, ...] = ()
