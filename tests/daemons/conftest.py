import tempfile
from pathlib import Path

import pytest

from .rig import Mosquitto, PulseAudio, Site


@pytest.fixture
def site(tmp_path, store):
    site = Site(tmp_path, store, Mosquitto(tmp_path).start())
    yield site
    site.close()
    for process in site.processes:
        assert "Traceback" not in process.output, process.output


@pytest.fixture
def pulse():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = PulseAudio(Path(folder)).start()
        yield server
        server.stop()
