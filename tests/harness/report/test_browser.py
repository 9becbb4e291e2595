"""The report in Chromium: on a phone, on a laptop and on paper."""

from pathlib import Path

import pytest

from harness.report import write_report
from tests.harness.report import studies

A4_PX = 688  # between the margins
FLAWS = Path(__file__).with_name("flaws.js").read_text()
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
LIGHTNESS = "node => Math.max(...getComputedStyle(node).{}.match(/\\d+/g).map(Number))"


@pytest.fixture(scope="module")
def joined(reported, tmp_path_factory):
    runs = [reported(study).path.parent for study in (studies.study, studies.partial_crash)]
    return write_report(runs, tmp_path_factory.mktemp("joined"))


@pytest.fixture
def outage(reported):
    return reported(studies.released)


@pytest.fixture(scope="module")
async def opened(browser):
    """Opens a report. All share one tab, since each new one is another process."""
    page = await browser.new_page()

    async def open_report(report, width=1280, media="screen", color_scheme="light"):
        await page.goto("about:blank")
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(media=media, color_scheme=color_scheme)
        noise.clear()
        await page.goto(report.path.as_uri())
        assert noise == [report.path.as_uri()]  # nothing is fetched, and the console is silent
        return page

    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: noise.append(request.url))
    yield open_report
    await page.close()


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 1280), ("print", A4_PX)])
async def test_nothing_overlaps_or_is_cut_or_is_fetched(opened, reported, joined, outage, media, width):
    for report in (joined, outage, reported(studies.sweeps)):
        page = await opened(report, width, media)
        headline = await page.locator(".headline").inner_text()
        assert headline.split() == report.document.answer.headline.split()
        first = await page.locator("figure.chart").first.bounding_box()
        assert width < 1280 or first["y"] + first["height"] <= 800  # on a laptop's first screen
        await page.evaluate(UNFOLD)
        assert await page.locator("figure.chart").count() >= 3
        assert await page.evaluate(FLAWS) == []


async def test_the_check_sees_text_that_overlaps_or_is_small(opened, outage):
    page = await opened(outage)
    await page.locator(".headline").evaluate("node => node.style.marginTop = '-2.2rem'")
    await page.locator("h2").first.evaluate("node => node.style.fontSize = '4px'")
    flaws = " ".join(await page.evaluate(FLAWS))
    assert " is over " in flaws and "too small" in flaws


async def test_on_a_phone_the_headline_is_at_the_top_and_the_bar_hides_no_linked_title(opened, outage):
    page = await opened(outage, 390)
    assert (await page.locator(".headline").bounding_box())["y"] < 130
    for name, title in (("What you accept", "#accepted h2"), ("Waits", "details:has(#outage) h2")):
        await page.locator("nav").get_by_text(name).click()
        bar = await page.locator(".to-contents").bounding_box()
        assert (await page.locator(title).bounding_box())["y"] >= bar["y"] + bar["height"]


@pytest.mark.parametrize(("media", "dark"), [("screen", True), ("print", False)])
async def test_a_dark_theme_is_for_the_screen_alone(opened, outage, media, dark):
    root = (await opened(outage, media=media, color_scheme="dark")).locator("html")
    paper, ink = [await root.evaluate(LIGHTNESS.format(name)) for name in ("backgroundColor", "color")]
    assert (ink - paper if dark else paper - ink) > 180


async def test_paper_has_what_is_folded_on_the_screen(opened, outage):
    row = ".fold tbody tr"
    assert not await (await opened(outage)).locator(row).first.is_visible()
    page = await opened(outage, A4_PX, media="print")
    assert await page.locator(row).first.evaluate("row => row.checkVisibility()")


async def test_a_link_opens_its_fold_and_a_violation_leads_to_its_timeline(opened, joined):
    page = await opened(joined)
    await page.locator("nav").get_by_text("Safety").click()
    await page.locator(".crash-matrix td.bad a").first.click()
    assert "violation partial" in await page.locator(".fold[open]:has(:target)").inner_text()


async def test_a_table_downloads_as_its_file(opened, outage):
    page = await opened(outage)
    await page.evaluate(UNFOLD)
    async with page.expect_download() as download:
        await page.locator("a[download='comparison.csv']").click()
    saved = Path(await (await download.value).path())
    assert saved.read_text() == (outage.path.parent / "tables/comparison.csv").read_text()
