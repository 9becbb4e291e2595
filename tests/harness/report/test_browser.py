"""The report in Chromium: on a phone, on a laptop and on paper."""

from pathlib import Path

import pytest

from harness.report import write_report
from tests.harness.report import synthetic

A4_PX = 688  # between the margins
FLAWS = Path(__file__).with_name("flaws.js").read_text()
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
LIGHTNESS = "node => Math.max(...getComputedStyle(node).{}.match(/\\d+/g).map(Number))"


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    protocols = ("2pc", "saga", "saga-direct", "choreography", *synthetic.CONTROLS)
    runs = [synthetic.study_run(folder / "study"), synthetic.crash_run(folder / "crash", protocols=protocols)]
    return write_report(runs, folder / "out")


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    return write_report([synthetic.outage_run(tmp_path_factory.mktemp("outage"))])


async def opened(browser, report, width=1280, **media):
    page = await browser.new_page(viewport={"width": width, "height": 800})
    await page.emulate_media(**media)
    await page.goto(report.path.as_uri())
    return page


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 1280), ("print", A4_PX)])
async def test_nothing_overlaps_or_is_cut_or_is_fetched(browser, joined, outage, media, width):
    for report in (joined, outage):
        page = await browser.new_page(viewport={"width": width, "height": 800})
        noise = []
        page.on("console", lambda message, noise=noise: noise.append(message.text))
        page.on("request", lambda request, noise=noise: noise.append(request.url))
        await page.emulate_media(media=media)
        await page.goto(report.path.as_uri())
        await page.evaluate(UNFOLD)
        assert await page.locator("figure.chart").count() >= 3
        assert await page.evaluate(FLAWS) == []
        assert noise == [report.path.as_uri()]


async def test_the_check_sees_text_that_overlaps_or_is_small(browser, outage):
    page = await opened(browser, outage)
    await page.locator(".headline").evaluate("node => node.style.marginTop = '-1.5rem'")
    await page.locator("h1").evaluate("node => node.style.fontSize = '4px'")
    flaws = " ".join(await page.evaluate(FLAWS))
    assert " is over " in flaws and "too small" in flaws


async def test_the_first_screen_has_the_answer_and_its_whole_chart(browser, joined, outage):
    for report in (joined, outage):
        page = await opened(browser, report)
        assert (await page.locator(".headline").inner_text()).split() == report.answer.headline.split()
        chart = await page.locator("figure.chart").first.bounding_box()
        assert chart["y"] + chart["height"] <= 800


@pytest.mark.parametrize(("media", "dark"), [("screen", True), ("print", False)])
async def test_a_dark_theme_is_for_the_screen_alone(browser, outage, media, dark):
    root = (await opened(browser, outage, media=media, color_scheme="dark")).locator("html")
    paper, ink = [await root.evaluate(LIGHTNESS.format(name)) for name in ("backgroundColor", "color")]
    assert (ink - paper if dark else paper - ink) > 180


async def test_paper_has_what_is_folded_on_the_screen(browser, outage):
    row = ".story tbody tr"
    assert not await (await opened(browser, outage)).locator(row).first.is_visible()
    page = await opened(browser, outage, A4_PX, media="print")
    assert await page.locator(row).first.evaluate("row => row.checkVisibility()")


async def test_a_link_opens_its_fold_and_a_violation_leads_to_its_timeline(browser, joined):
    page = await opened(browser, joined)
    await page.locator("nav").get_by_text("Readers").click()
    assert "An invariant broke with unprotected" in await page.locator("#readers .lead").inner_text()
    await page.locator("nav").get_by_text("Safety").click()
    await page.locator(".crash-matrix td.bad a").first.click()
    assert "violation partial" in await page.locator("details[open] :target").inner_text()


async def test_a_table_downloads_as_its_file(browser, outage):
    page = await opened(browser, outage)
    await page.evaluate(UNFOLD)
    async with page.expect_download() as download:
        await page.locator("a[download='comparison.csv']").click()
    saved = Path(await (await download.value).path())
    assert saved.read_text() == (outage.path.parent / "tables/comparison.csv").read_text()
