"""The one-minute demonstration, in Chromium."""

import asyncio
import json
import re
import shlex

from playwright.async_api import expect

from tests.support.running import indoubt, urls

PATIENCE_MS = 180_000
SOME = re.compile(r"^[1-9]")
CLIPPED = """[...document.querySelectorAll("#indoubt :is(th, td, li, p, form)")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent)"""


def faults(trials):
    keys = ("kind", "target", "point", "fired")
    return {t["protocol"]: [[fault[key] for key in keys] for fault in t["faults"]] for t in trials}


async def test_a_kill_is_seen_healed_audited_and_replayed(browser, ui, servers, tmp_path):
    expect.set_options(timeout=PATIENCE_MS)
    page = await browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(PATIENCE_MS)
    fetched, errors = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", errors.append)

    def figure(protocol, measure):
        return page.locator(f"[data-protocol='{protocol}'] [data-measure='{measure}'] .now")

    await page.goto(ui.url)
    await (other_tab := await browser.new_page(viewport={"width": 390, "height": 800})).goto(ui.url)
    await page.get_by_label("Workload").select_option("transfer")
    for box in await page.locator("#protocols input").all():
        await box.set_checked(await box.get_attribute("value") in ("2pc", "saga"))
    await page.get_by_role("spinbutton", name="Arrivals a second").fill("5")
    await page.get_by_role("button", name="Start").dblclick()

    for protocol in ("2pc", "saga"):
        await expect(figure(protocol, "goodput_per_s")).to_have_text(SOME)
    await expect(page.locator("#notes")).to_contain_text("sharing this machine")
    await page.get_by_role("button", name="Kill the coordinator mid-commit").dblclick()
    await expect(page.locator("#in-force")).to_contain_text("kill coordinator at half-done")
    await asyncio.gather(
        expect(figure("2pc", "in_doubt")).to_have_text(SOME),
        expect(figure("saga", "exposed")).to_have_text(SOME),
        expect(page.locator("[data-protocol='2pc'] .badge")).to_have_text("stalled"),
    )
    await page.get_by_role("spinbutton", name="Arrivals a second").fill("0.5")  # so any machine catches up
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status")).to_contain_text("0.5 arrivals a second")
    await expect(other_tab.locator("#rate input")).to_have_value("0.5")
    assert await other_tab.evaluate(CLIPPED) == []
    await other_tab.close()
    await expect(page.locator("#faults")).to_contain_text("2pc healed, saga healed")
    await expect(figure("2pc", "in_doubt")).to_have_text("0")
    await expect(figure("saga", "exposed")).to_have_text("0")
    await expect(page.locator("[data-protocol='2pc'] [data-measure='in_doubt'] .fault")).to_have_count(1)

    await expect(page.locator("main").get_by_role("row", name="saga committed")).to_be_visible()
    await page.get_by_role("tab", name="Charts").click()
    await expect(page.locator("main [_echarts_instance_]")).to_have_count(2 + 3)  # ours, and Locust's

    await page.get_by_role("button", name="Stop").click()
    async with page.expect_popup() as opened:
        await page.get_by_role("link", name="Open the report").click()
    await expect((await opened.value).locator("body")).to_contain_text("consistent")
    await expect(page.locator(".badge")).to_have_text(["consistent", "consistent"])
    await expect(page.get_by_role("button", name="Start")).to_be_enabled()
    command = shlex.split(await page.locator("#replay").inner_text())
    assert errors == []
    assert fetched.count(f"{ui.url}/swarm") == 2  # Start, and the new rate
    assert [url for url in fetched if not url.startswith(ui.url)] == []

    folder = ui.folder / f"test-{ui.state()['test']}"
    clicked = json.loads((folder / "summary.json").read_text())["trials"]
    replay = indoubt(*command[1:], out=tmp_path / "replay", env=urls(servers))
    assert replay.verdicts == {"2pc": "consistent", "saga": "consistent"}
    kill = [["kill", "coordinator", "half-done", True]]
    assert faults(replay.trials) == faults(clicked) == {"2pc": kill, "saga": kill}
