import signal

import aiomqtt
import pytest
from streamver.daemons.ops.devices import Devices
from streamver.daemons.ops.install import BROKER_PORT, install

from ..rig import Mosquitto, Site, until


class Installed(Site):
    """What `install` wrote, with the broker running from it on a free port."""

    def __init__(self, folder):
        tree = install(folder, second_stage=False)
        self.etc, self.devices = tree.config.parent, Devices(tree)
        self.acl = self.etc / "broker/streamver.acl"
        shipped = (self.etc / "broker/mosquitto.conf").read_text()
        shipped = shipped.replace(f"listener {BROKER_PORT} 127.0.0.1", "")
        broker = Mosquitto(folder, shipped.replace("/etc/streamver", str(self.etc)))
        super().__init__(folder, folder / "store", broker.start())
        for name in ("config.toml", "mic.toml", "relay.toml"):
            self.edit(name, f"port = {BROKER_PORT}", f"port = {broker.port}")
        self.edit("config.toml", "/var/lib/streamver", str(self.store))

    def edit(self, name, old, new):
        text = (self.etc / name).read_text()
        assert old in text
        (self.etc / name).write_text(text.replace(old, new, 1))

    def login(self, user):
        (path,) = self.etc.glob(f"*secrets/{user}.password")
        return {"username": user, "password": path.read_text().strip()}

    def client(self, **login):
        return aiomqtt.Client("127.0.0.1", self.broker.port, **login)

    async def reload(self):
        before = self.broker.output.count("Reloading")
        self.broker.send(signal.SIGHUP)
        await until(lambda: self.broker.output.count("Reloading") > before)


@pytest.fixture
def installed(tmp_path):
    site = Installed(tmp_path)
    yield site
    site.close()
    for process in site.processes:
        assert "Traceback" not in process.output, process.output
