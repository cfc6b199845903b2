"""Nobody gets to enrol without the password, from another site, or under another host name."""

import io
import re

import pytest
from streamver.daemons.web.access import set_password
from streamver.daemons.web.app import MAX_UPLOAD_BYTES, create_app
from streamver.daemons.web.site import Site

from streamver import Settings, SettingsError
from streamver.settings import DoorSettings, load_settings
from streamver.speakers.store import Store, key_of

from ...voices import cli
from .rig import PASSWORD

ANA = f"/people/{key_of('ana')}"


@pytest.fixture
def app(store, monkeypatch):
    monkeypatch.setattr("streamver.daemons.web.access._METHOD", "scrypt:1024:8:1")  # quicker
    set_password(Store(store), PASSWORD)
    return create_app(Site(lambda: Settings(store=store, doors={"front": DoorSettings()})))


def post(client, path, **fields):
    token = re.search(r'csrf_token" value="(.+?)"', client.get("/sign-in").text)[1]
    return client.post(path, data={"csrf_token": token, **fields})


def signed_in(app):
    client = app.test_client()
    assert post(client, "/sign-in", password=PASSWORD).status_code == 303
    return client


def test_there_is_no_default_password_and_only_its_hash_is_kept(store):
    done = cli("web", "--store", store)
    assert (done.returncode, "--set-password" in done.stderr) == (2, True)
    assert "12 characters" in cli("web", "--set-password", "--store", store, input="door\n").stderr
    assert not cli("web", "--set-password", "--store", store, input=f"{PASSWORD}\r\n").returncode
    assert (path := store / "console.password").read_text().startswith("scrypt:32768:8:3$")
    assert path.stat().st_mode & 0o077 == 0
    signed_in(create_app(Site(lambda: Settings(store=store))))


def test_every_page_needs_a_session_and_every_change_its_token(app):
    stranger, manager = app.test_client(), signed_in(app)
    values = {"key": key_of("ana"), "door": "front", "task_id": "x", "number": 1}
    for rule in app.url_map.iter_rules():
        if rule.endpoint not in ("static", "access.sign_in"):
            path = rule.build({name: values[name] for name in rule.arguments})[1]
            assert stranger.get(path).location == post(stranger, path).location == "/sign-in"
            if "POST" in rule.methods:
                theirs = re.search(r'csrf_token" value="(.+?)"', stranger.get("/sign-in").text)[1]
                for fields in {}, {"csrf_token": theirs}:
                    assert "out of date" in manager.post(path, data=fields).text
    assert manager.get(f"{ANA}/remove").status_code == 405
    assert manager.get(ANA).status_code == 200


@pytest.mark.parametrize(
    "host", ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test:8750", "a.localhost"]
)
def test_a_foreign_host_name_gets_nothing(app, host):
    for path in ("/", "/sign-in", "/static/console.js"):
        headers = {"Host": host, "X-Forwarded-Host": "localhost"}
        response = app.test_client().get(path, headers=headers)
        assert (response.status_code, "csrf" in response.text) == (400, False)


def test_five_wrong_passwords_stop_even_the_right_one_from_any_address(app):
    manager, codes = signed_in(app), []
    for n, password in enumerate([*5 * [PASSWORD.upper()], PASSWORD]):
        (client := app.test_client()).environ_base["REMOTE_ADDR"] = f"127.0.0.{n + 2}"
        codes.append(post(client, "/sign-in", password=password).status_code)
    assert codes == [401, 401, 401, 401, 429, 429]
    assert manager.get("/").status_code == 200


def test_signing_out_or_a_new_password_ends_a_copied_session_too(app, store):
    for end in (
        (lambda own: post(own, "/sign-out")),
        (lambda _: set_password(Store(store), PASSWORD)),
    ):
        manager, thief = signed_in(app), app.test_client()
        thief.set_cookie("streamver", manager.get_cookie("streamver").value)
        assert thief.get("/").status_code == 200
        end(manager)
        assert thief.get("/").location == "/sign-in"


def test_uploads_are_limited_and_far_more_so_before_signing_in(app):
    assert post(app.test_client(), "/sign-in", password=5_000 * "x").status_code == 413
    large = io.BytesIO(bytes(MAX_UPLOAD_BYTES)), "memo.wav"
    assert "50 MB" in post(signed_in(app), "/enrol", name="cy", how="file", files=large).text


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/enrol", {"name": " ", "how": "browser"}, "1 to 100 characters"),
        ("/enrol", {"name": "ana ", "how": "browser"}, "enrolled already"),
        ("/enrol", {"name": "cy", "how": "file"}, "no file was chosen"),
        ("/doors/side/calibrate", {"how": "door"}, "no door"),
        ("/doors/front/calibrate", {"how": "door", "guests": "x"}, "3 to 20 guests"),
        (f"{ANA}/cards", {"cards": "1, ben"}, "already stands for"),
        ("/people/..%2Fana/remove", {}, "not found"),
    ],
)
def test_bad_input_is_explained(app, path, fields, cause):
    response = post(signed_in(app), path, **fields)
    assert (response.status_code // 100, cause in response.text) == (4, True)


@pytest.mark.parametrize(
    "query", ["day=0001-01-01", "day=x&before=nan&id=" + 30 * "9", "what='--&door=%00"]
)
def test_odd_filters_show_an_empty_history(app, query):
    assert "Nothing" in signed_in(app).get(f"/history?{query}").text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.168.1.2", "doors.lan"])
def test_it_listens_beyond_this_machine_only_with_tls(tmp_path, host):
    (config := tmp_path / "config.toml").write_text(f'[web]\nhost = "{host}"')
    with pytest.raises(SettingsError, match="needs a `cert_file`"):
        load_settings(config)
