"""The broker that `install` sets up, and its users."""

import asyncio
import json

import aiomqtt
import pytest
from streamver.daemons.ops import acl
from streamver.daemons.ops.install import install

from streamver.errors import StreamverError
from streamver.settings import Settings, load_settings

from ...voices import ROOT, cli
from ..rig import until


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_nobody_but_the_verifier_can_publish_an_accept(installed):
    installed.devices.add("panel", "panel", ["front"], False)
    await installed.reload()
    guesses = [{}, {"username": "verifier"}, {"username": "verifier", "password": ""}]
    for login in [*guesses, installed.login("mic-front") | {"username": "verifier"}]:
        with pytest.raises(aiomqtt.MqttError, match="authorized"):
            async with installed.client(**login):
                pass
    async with installed.panel(**installed.login("relay-front")) as relay:
        for user in sorted(installed.devices.listing()):
            async with installed.client(**installed.login(user)) as client:
                accept = json.dumps({"decision": "accept", "attempt": user})
                await client.publish("streamver/front/decision", accept, qos=1)
        assert [d["attempt"] for d in await until(lambda: relay.of("decision"))] == ["verifier"]


async def test_a_device_gets_its_own_door_and_loses_it_when_removed(installed):
    door = "Tür 2"
    done = cli(
        "device", "add", "--role", "panel", "hall", "--door", door, "--root", installed.folder
    )
    login = installed.login("hall")
    assert (done.returncode, login["password"] in done.stdout) == (0, False)
    await installed.reload()
    async with installed.client(**installed.login("verifier")) as verifier:
        for own, name in ((login, door), (installed.login("mic-front"), "front")):
            async with installed.client(**own) as device:
                await device.subscribe("#")
                for topic in (f"{name}/audio", "back/prompt", f"{name}/prompt"):
                    await verifier.publish(f"streamver/{topic}", b"")
                assert (await anext(device.messages)).topic.value == f"streamver/{name}/prompt"
    async with installed.client(**login) as device:
        installed.devices.remove("hall")
        await installed.reload()
        with pytest.raises(aiomqtt.MqttError):
            await asyncio.wait_for(anext(device.messages), 2)
    with pytest.raises(aiomqtt.MqttError, match="authorized"):
        async with installed.client(**login):
            pass
    assert installed.acl.read_text().strip() == (ROOT / "configs/streamver.acl").read_text().strip()
    assert not list(installed.etc.glob("*/hall.password"))


def test_the_systems_broker_is_neither_changed_nor_relied_on(tmp_path):
    (theirs := tmp_path / "etc/mosquitto/conf.d").mkdir(parents=True)
    (theirs / "streamver.conf").write_text("listener 1883\nallow_anonymous true\n")
    before = contents(theirs.parent)
    done = cli("install", "--root", tmp_path, "--no-second-stage")
    assert contents(theirs.parent) == before
    assert "streamver device add" in done.stdout
    etc = tmp_path / "etc/streamver"
    settings, broker = load_settings(etc / "config.toml"), etc / "broker/mosquitto.conf"
    assert settings.doors["front"].challenge
    assert settings.mqtt.port < 1024
    assert f"\nlistener {settings.mqtt.port} 127.0.0.1\n" in broker.read_text()
    assert "include_dir" not in broker.read_text()
    passwords = {path.read_text().strip() for path in etc.glob("*/*.password")}
    assert len(passwords) == 5
    for path, content in contents(tmp_path).items():
        if path.name == "passwd" or any(word.encode() in content for word in passwords):
            assert (path.stat().st_mode | path.parent.stat().st_mode) & 0o077 == 0
    assert not any(word in done.stdout for word in passwords)


def test_installing_again_loses_no_user_password_or_edit(installed):
    installed.devices.add("keypad", "reader", ["front"], False)
    installed.devices.remove("observer")
    installed.edit("broker/streamver.acl", "user keypad", "user keypad\ntopic read mine/#")
    installed.edit("broker/mosquitto.conf", "#listener", "listener")
    before = contents(installed.etc)
    install(installed.folder, second_stage=False)
    assert contents(installed.etc) == before


def test_older_settings_are_kept_with_a_warning_if_they_have_no_login(tmp_path):
    (secrets := tmp_path / "etc/streamver/secrets").mkdir(parents=True)
    (secrets / "password").write_text("mine")
    secrets.with_name("config.toml").write_text("[doors.front]")
    before = contents(tmp_path)
    assert "log in to no broker" in cli("install", "--root", tmp_path).stdout
    assert contents(tmp_path).items() > before.items()


@pytest.mark.parametrize(
    "link", ["etc", "etc/systemd", "etc/streamver/broker", "etc/streamver/secrets"]
)
def test_no_link_leads_install_out_of_its_root(tmp_path, link):
    root, outside = tmp_path / "root", tmp_path / "outside"
    outside.mkdir()
    (root / link).parent.mkdir(parents=True)
    (root / link).symlink_to(outside)
    with pytest.raises(StreamverError, match="outside"):
        install(root, second_stage=False)
    assert not list(outside.iterdir())


def test_a_device_that_would_bend_the_acl_is_refused_and_changes_nothing(installed):
    odd = '[doors.a]\naudio_topic = "x\\ntopic y"\n[doors.b]\naudio_topic = "streamver/a/decision"'
    installed.edit("config.toml", "[doors.front]", f"{odd}\n[doors.front]")
    before = contents(installed.etc)
    for user, role, doors, cause in [
        ("verifier", "reader", ["front"], "exists"),
        ("../x", "reader", ["front"], "letters"),
        ("x:y", "reader", ["front"], "letters"),
        ("x\n", "reader", ["front"], "letters"),
        ("x", "reader", ["+"], "door name"),
        ("x", "reader", ["front\ntopic #"], "door name"),
        ("x", "reader", [], "needs a --door"),
        ("x", "observer", ["front"], "no --door"),
        ("x", "microphone", ["a"], "audio_topic"),
        ("x", "microphone", ["b"], "audio_topic"),
    ]:
        with pytest.raises(StreamverError, match=cause):
            installed.devices.add(user, role, doors, False)
    assert contents(installed.etc) == before


def test_a_doors_own_audio_topic_reaches_the_acl(installed):
    installed.edit("config.toml", "[doors.front]", '[doors.front]\naudio_topic = "esp/mic"')
    installed.devices.add("esp", "microphone", ["front"], False)
    rights = installed.devices.listing()
    assert "write esp/mic" in rights["esp"]
    assert "readwrite esp/mic" in rights["verifier"]


def test_the_shipped_acl_gives_each_user_its_role():
    roles = {"mic-front": "microphone", "reader-front": "reader", "relay-front": "relay"}
    for user, rights in acl.users((ROOT / "configs/streamver.acl").read_text()).items():
        assert rights == acl.rights(roles.get(user, user), ["front"] * (user in roles), Settings())
