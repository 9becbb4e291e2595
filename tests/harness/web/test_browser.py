"""The one-minute demonstration, in Chromium."""

import asyncio
import json
import re
import shlex

from playwright.async_api import expect

from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.running import PATIENT, indoubt, urls

PATIENCE_MS = 180_000
SOME = re.compile(r"^[1-9]")
CLIPPED = """[...document.querySelectorAll("#indoubt :is(th, td, li, p, form)")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent)"""


async def until_healed(route):
    """The button's 5 s could be over before a slow machine has drawn them."""
    fault = route.request.post_data_json
    assert fault.pop("for") == "5s"
    await route.continue_(post_data=json.dumps(fault))


async def test_a_kill_is_seen_healed_audited_and_replayed(browser, ui, servers, tmp_path):
    expect.set_options(timeout=PATIENCE_MS)
    page = await browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(PATIENCE_MS)
    fetched, errors = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", errors.append)

    def figure(protocol, measure):
        return page.locator(f"[data-protocol='{protocol}'] [data-measure='{measure}'] .now")

    await page.route("**/indoubt/faults", until_healed)
    await page.goto(ui.url)
    await (other_tab := await browser.new_page(viewport={"width": 390, "height": 800})).goto(ui.url)
    await expect(page.get_by_label("Saga, <i>direct")).to_be_visible()
    await page.get_by_label("Case").select_option("service")
    await expect(page.get_by_label("Workload")).to_have_value("payments")
    await page.get_by_label("Case").select_option("plain")  # with 2pc and saga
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
    await expect(page.get_by_role("status")).to_contain_text("(plain): transfer at 0.5 arrivals a second")
    await expect(other_tab.locator("#rate input")).to_have_value("0.5")
    assert await other_tab.evaluate(CLIPPED) == []
    await other_tab.close()
    await page.get_by_role("button", name="Heal all").click()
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
    await expect(page.locator("#audit .badge")).to_have_text(["consistent", "consistent"])
    await expect(page.get_by_role("button", name="Start")).to_be_enabled()
    command = shlex.split(await page.locator("#replay").inner_text())
    assert errors == []
    assert fetched.count(f"{ui.url}/swarm") == 2  # Start, and the new rate
    assert [url for url in fetched if not url.startswith(ui.url)] == []

    plans = load_scenario(command[-1], catalog=CATALOG).plans
    saved = {plan.design: [(f.kind, f.target, f.point) for f in plan.setting.faults] for plan in plans}
    assert command[:2] == ["indoubt", "run"]
    assert saved == {design: [("kill", "coordinator", "half-done")] for design in ("2pc", "saga")}
    words = *command[1:], "--protocol", "2pc"
    replay = await asyncio.to_thread(indoubt, *words, sets=PATIENT, out=tmp_path / "run", env=urls(servers))
    (trial,) = replay.trials
    assert (trial["verdict"], [fault["fired"] for fault in trial["faults"]]) == ("consistent", [True])
