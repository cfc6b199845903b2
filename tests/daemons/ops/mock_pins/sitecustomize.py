"""On PYTHONPATH, this makes a text file a GPIO chip: each level that is set adds a line.

As on a Raspberry Pi, a level outlasts its process, and a pin has one holder at a time.
"""

import fcntl
import os

import gpiod
from gpiod.line import Direction, Value


class Request:
    def __init__(self, path, consumer, config):
        ((self._pin, self._settings),) = config.items()
        assert self._settings.direction == Direction.OUTPUT
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.set_value(self._pin, self._settings.output_value)

    def set_value(self, pin, value):
        assert pin == self._pin
        os.write(self._file, b"%d\n" % ((value == Value.ACTIVE) != self._settings.active_low))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._file)


gpiod.request_lines = Request
