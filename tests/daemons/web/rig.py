"""A console in a process of its own, a real browser, and stores of any size."""

import re
import shutil
import time
from contextlib import asynccontextmanager

import numpy as np
from playwright.async_api import async_playwright
from streamver.daemons.web.access import set_password

from streamver.speakers.history import Details, Event
from streamver.speakers.store import Record, Store

from ...voices import program
from ..rig import require, until

PASSWORD = "correct horse battery"
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1200, "height": 760}


async def start_console(site, config, **environment):
    set_password(Store(site.store), PASSWORD)
    console = site.run(program("streamver"), "web", "--port", 0, "--config", config, **environment)
    return (await until(lambda: re.search(r"at (\S+)", console.output)))[1]


@asynccontextmanager
async def signed_in(address, viewport=PHONE, microphone=None, password=PASSWORD):
    """A page. Any error in it, and any request to another host, fails the test."""
    options = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    options += [f"--use-file-for-fake-audio-capture={microphone}"] * bool(microphone)
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=require("chromium"), args=options
        )
        page = await browser.new_page(viewport=viewport, base_url=address, ignore_https_errors=True)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda own: "Security Policy" in own.text and faults.append(own.text))
        page.on("request", lambda own: own.url.startswith(address) or faults.append(own.url))
        await page.goto("/")
        await page.get_by_label("Password").fill(password)
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("heading", name="Doors").wait_for()
        yield page
        await browser.close()
    assert not faults


def crowd(folder, n_people, n_attempts, doors=("front", "back"), wavs=(b"",)):
    """A store with made-up people and a month of made-up attempts."""
    shutil.rmtree(folder, ignore_errors=True)
    store, rng, now = Store(folder), np.random.default_rng(0), time.time()
    records = [
        Record(f"Person {n}", 1, 21, str(n), time=now - 40 * 86_400, cards=(f"{n:08}",))
        for n in range(n_people)
    ]
    with store.locked():
        store.history.create()
        for record in records:
            store.write(record, wavs)
    store.update_history(records)
    trace = tuple((n / 10, round(n / 4 - 2 + float(rng.normal(0, 0.3)), 2)) for n in range(5, 26))
    kinds = 7 * ["match"] + ["mismatch", "not_proven", "too_faint"]
    store.history.add(
        Event(
            now - 30 * 86_400 * (1 - n / n_attempts),
            kinds[kind],
            doors[n % len(doors)],
            records[person].name,
            Details(
                f"{n:032x}", "reject" if kind > 6 else "accept", 3, 4.2, 2.5, 3.6, -31, -58, trace
            ),
        )
        for n, (kind, person) in enumerate(
            rng.integers(0, (10, n_people), (n_attempts, 2)).tolist()
        )
    )
    return store
