"""Work that outlasts a request: an enrolment or a calibration, one at a time."""

import logging
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...errors import AudioError, StreamverError

_FIRST_BLOCK_SECONDS = 120.0  # for someone to allow the microphone
_NEXT_BLOCK_SECONDS = 10.0
_MAX_WAITING = 200  # blocks
_MAX_KEPT = 20  # finished tasks

log = logging.getLogger(__name__)


@dataclass
class Task:
    """The console's `operations.Progress`. Cancelling takes effect at its next report."""

    title: str
    back: str  # the page from which to try again
    onward: str  # the page that shows the result
    id: str = field(default_factory=secrets.token_hex)
    instruction: str = "Getting ready…"
    seconds: float = 0.0  # of speech
    wanted: float = 0.0
    wants_audio: bool = False  # from the browser
    is_saving: bool = False
    is_cancelled: bool = False
    result: list[str] = field(default_factory=list)
    error: str = ""
    _audio: queue.Queue[tuple[bytes, int]] = field(
        default_factory=lambda: queue.Queue(_MAX_WAITING)
    )

    @property
    def is_running(self) -> bool:
        """Whether it has neither a result nor an error."""
        return not (self.result or self.error)

    def say(self, text: str) -> None:
        """Tell the person at the microphone what to do."""
        self._check()
        self.instruction = text

    def speech(self, seconds: float, wanted: float) -> None:
        """Show how much speech there has been."""
        self._check()
        self.seconds, self.wanted = seconds, wanted

    def save(self) -> None:
        """From here on, it cannot be cancelled."""
        self.is_saving, self.wants_audio = True, False
        self.say("Thank you. Checking the recording…")

    def cancel(self) -> None:
        """Store nothing."""
        if not self.is_saving:
            self.is_cancelled = True
            self.hear(b"", 0)

    def hear(self, pcm: bytes, rate: int) -> None:
        """Take audio from the browser; what comes faster than it is read is dropped."""
        if not self._audio.full():
            self._audio.put((pcm, rate))

    def browser_audio(self) -> Iterator[tuple[bytes, int]]:
        """Yield what `hear` is given."""
        self.say("Press the button, and allow the microphone.")
        self.wants_audio, patience = True, _FIRST_BLOCK_SECONDS
        while True:
            try:
                block, patience = self._audio.get(timeout=patience), _NEXT_BLOCK_SECONDS
            except queue.Empty:
                raise AudioError("the browser sends no audio; keep this page open") from None
            self.say("Speak now, as you would at the door.")
            yield block

    def _check(self) -> None:
        if self.is_cancelled:
            raise StreamverError("cancelled; nothing was stored")


class Tasks:
    """The latest tasks, by id."""

    def __init__(self) -> None:
        self.all: dict[str, Task] = {}
        self._lock = threading.Lock()

    @property
    def running(self) -> Task | None:
        """The one that is under way."""
        return next((task for task in self.all.values() if task.is_running), None)

    def start(self, task: Task, work: Callable[[Task], list[str]]) -> None:
        """Run `work` in a thread."""
        with self._lock:
            if self.running:
                raise StreamverError("another recording is under way; finish or cancel it first")
            self.all = dict([*self.all.items(), (task.id, task)][-_MAX_KEPT:])
        threading.Thread(target=_run, args=(task, work), daemon=True).start()


def _run(task: Task, work: Callable[[Task], list[str]]) -> None:
    try:
        task.result = work(task)
    except StreamverError as error:
        task.error = str(error)
    except Exception:
        log.exception("a task has failed")
        task.error = "something unforeseen went wrong; the console's log has the details"
    task.wants_audio = False
