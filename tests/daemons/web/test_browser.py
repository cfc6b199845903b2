"""The console in a real browser, beside a real daemon."""

import asyncio
import json
import re
import zipfile

import numpy as np
import soundfile
import trustme
from playwright.async_api import expect

from streamver import Verifier
from streamver.speakers.store import key_of

from ...voices import COLLEAGUE, RATE, STRANGER, cli, decide, hiss, visit, voice
from .rig import DESKTOP, crowd, signed_in, start_console

NAME = "<img src=x onerror=alert(1)> {{ 7*7 }} ../Zoë"
expect.set_options(timeout=60_000)


async def press(page, name):
    role = page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name))
    await role.first.click()


async def sees(page, text):
    await expect(page.locator("main")).to_contain_text(text)
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def upload(page, folder, *audio):
    paths = [folder / f"memo {n}.flac" for n in range(len(audio))]
    for path, pcm in zip(paths, audio, strict=True):
        soundfile.write(path, pcm, RATE)
    await page.get_by_label("From").check()
    await page.get_by_label("Audio files").set_input_files(paths)
    await press(page, "Start")


async def test_a_manager_runs_a_door_from_a_phone(site):
    async with site.open() as panel, signed_in(await start_console(site, site.config())) as page:
        await sees(page, "Ready")
        for audio, outcome in (visit(STRANGER), "Too little speech"), (voice(STRANGER), "Enrolled"):
            await page.goto("/people/new")
            await page.get_by_label("Name", exact=True).fill(NAME)
            await upload(page, site.folder, audio)
            await sees(page, outcome)
        await press(page, "Done")
        await page.get_by_label("Card numbers").fill("0042\n")
        await press(page, "Save cards")
        await sees(page, "The cards are saved.")

        await press(page, "Doors")
        await asyncio.sleep(0.5)
        attempt = await panel.claim("0042")
        await sees(page, "Listening")
        await panel.speak(visit(STRANGER, 1))
        assert (await panel.decision(attempt))["speaker"] == NAME
        await sees(page, f"Let in {NAME}")
        for n in range(5):
            await panel.attempt(
                visit(STRANGER, n + 2, 0.7) if n < 4 else visit(COLLEAGUE, 0, 0.7), NAME
            )
        await sees(page, "is locked out until")
        await press(page, "End lockout")
        await sees(page, "The lockout has ended.")
        assert (await panel.attempt(hiss(0.2), NAME))[1] == "too_little_speech"

        await press(page, "History")
        await page.get_by_label("What").select_option(label="Let in")
        await press(page, "Show")
        await expect(page.locator("tbody tr")).to_have_count(1)
        await press(page, "Let in")
        assert len((await page.locator("polyline").get_attribute("points")).split()) > 3
        await press(page, NAME)
        await sees(page, "Too short. They should keep talking")
        async with page.expect_download() as download:
            await press(page, "Export")
        with zipfile.ZipFile(await (await download.value).path()) as exported:
            assert json.loads(exported.read("record.json"))["cards"] == ["0042"]
            assert attempt in exported.read("history.jsonl").decode()
        await page.get_by_text("Remove this person").click()
        await press(page, "Remove for good")
        await press(page, "History")
        await sees(page, "A removed person")
        assert "Zoë" not in await page.content()
        assert await panel.attempt(visit(STRANGER), "0042") == ("reject", "unknown_speaker")


async def test_recording_and_calibrating_through_a_door(site):
    async with (
        site.open() as panel,
        signed_in(await start_console(site, site.config()), DESKTOP) as page,
    ):
        for is_cancelled in (True, False):
            await page.goto(f"/people/{key_of('ben')}/record")
            await press(page, "Start")
            await sees(page, "Speak now")
            await panel.state("enrolling")
            await asyncio.sleep(0.3)
            await panel.speak(voice(COLLEAGUE, "visit")[: 10 * RATE])
            await expect(page.locator("progress")).to_have_attribute("value", re.compile(r"^[89]"))
            if is_cancelled:
                await press(page, "Cancel")
            await panel.speak(voice(COLLEAGUE, "visit")[10 * RATE :])
            await sees(page, "Cancelled" if is_cancelled else "Enrolled ben")
            await panel.state("ready")
        await press(page, "Done")
        await sees(page, "in 2 recordings")
        await press(page, "Doors")
        await press(page, "calibrate this door")
        await upload(page, site.folder, *np.array_split(voice(STRANGER, "visit")[: 21 * RATE], 3))
        await sees(page, "Calibrated with 3 voices")
        await press(page, "Done")
        await expect(page.get_by_text("calibrate this door")).to_have_count(0)
        site.verifier.stop()
        await sees(page, "Offline")


async def test_enrolling_with_the_browsers_microphone_over_tls(site):
    issued = trustme.CA().issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(site.folder / "console.pem")
    soundfile.write(microphone := site.folder / "cy.wav", voice(STRANGER, "visit"), RATE)
    address = await start_console(site, site.config('[web]\ncert_file = "console.pem"'))
    async with signed_in(address, microphone=microphone) as page:
        (cookie,) = await page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
        await page.goto("/people/new")
        await page.get_by_label("Name", exact=True).fill("cy")
        await press(page, "Start")
        await press(page, "Start recording")
        await sees(page, "of 22 seconds of speech")
        await sees(page, "Enrolled cy")
    assert decide(Verifier(site.store), "cy", voice(STRANGER)).decision == "accept"


async def test_the_history_is_paged_and_the_command_shows_the_same(site):
    crowd(site.store, 40, 120)
    async with signed_in(await start_console(site, site.config())) as page:
        await page.goto("/history?what=match")
        n_rows = await page.locator("tbody tr").count()
        await press(page, "Older")
        await expect(page.get_by_text("Older")).to_have_count(0)
        n_rows += await page.locator("tbody tr").count()
        await page.goto("/people?q=00000039")
        await expect(page.locator("tbody a")).to_have_text("Person 39")
    assert cli("history", "--json", "--store", site.store).stdout.count('"match"') == n_rows > 50
