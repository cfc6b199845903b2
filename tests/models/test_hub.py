"""Downloading, with the hub's own client, from a stand-in for the hub on loopback."""

import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest

from streamver import ModelError, Verifier
from streamver.models.hub import CAMPPLUS
from streamver.settings import load_settings

from ..voices import OWNER, decide, visit


@pytest.fixture
def hub(campplus):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            known = (
                self.path == f"/{CAMPPLUS.repository}/resolve/{CAMPPLUS.revision}/{CAMPPLUS.file}"
            )
            self.send_response(server.status if known else 404)
            self.send_header("X-Repo-Commit", CAMPPLUS.revision)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(server.content) * known))
            self.end_headers()
            return known

        def do_GET(self):
            self.wfile.write(server.content * self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.status = campplus.read_bytes(), 200
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(hub):
    """The real command, pinned to the tests' own export of the model."""
    script = f"""
from streamver.models import hub
hub.CAMPPLUS = hub.CAMPPLUS._replace(sha256="{hashlib.sha256(hub.content).hexdigest()}")
from streamver.daemons.cli.main import main
main()
"""
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "NO_PROXY": "127.0.0.1",
    }

    def run(*words):
        command = [sys.executable, "-c", script, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return run


def test_a_named_model_is_downloaded_once_and_then_needs_no_hub(run, hub, store, tmp_path):
    (config := tmp_path / "c.toml").write_text('[confirm]\nmodel = "campplus"')
    with pytest.raises(ModelError, match="streamver download"):
        Verifier(store, config=config)
    assert run("download", "--config", config).returncode == 0
    hub.status = 403
    assert run("download", "--config", config).returncode == 0
    assert decide(Verifier(store, config=config), "ana", visit(OWNER)).decision == "accept"
    config.write_text('[confirm]\nmodel = "models"')
    assert Verifier(store, config=config).engine.second_stage


@pytest.mark.parametrize(("fault", "cause"), [("refused", "--from DIR"), ("changed", "SHA-256")])
def test_install_stops_without_the_right_file_and_writes_nothing(run, hub, tmp_path, fault, cause):
    hub.status, hub.content = (403, b"") if fault == "refused" else (200, hub.content + b"\0")
    done = run("install", "--root", tmp_path / "root")
    assert (done.returncode, cause in done.stderr, "--no-second-stage" in done.stderr) == (
        2,
        True,
        True,
    )
    assert not (tmp_path / "root").exists()


@pytest.mark.parametrize("offline", [False, True])
def test_install_writes_the_accurate_set_up(run, hub, campplus, store, tmp_path, offline):
    shutil.copy(campplus, tmp_path / CAMPPLUS.file)
    hub.status = 403 if offline else 200
    done = run("install", "--root", tmp_path, *["--from", tmp_path] * offline)
    assert done.returncode == 0, done.stderr
    config = tmp_path / "etc/streamver/config.toml"
    assert load_settings(config).decision.false_accept_rate == 0.001
    assert Verifier(store, config=config).engine.second_stage
