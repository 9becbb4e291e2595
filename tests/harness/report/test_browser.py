"""The report in Chromium, on a laptop's screen and on paper."""

import pytest

from harness.report import write_report
from tests.harness.report import synthetic

A4_PX = 688  # between the margins
FLAWS = """() => {
  const flaws = [], box = node => node.getBoundingClientRect();
  for (const chart of document.querySelectorAll('figure.chart')) {
    const name = chart.querySelector('h3').textContent, frame = box(chart.querySelector('svg'));
    const texts = [...chart.querySelectorAll('text')];
    texts.forEach((text, index) => {
      const a = box(text);
      if (a.left < frame.left - 2 || a.right > frame.right + 2)
        flaws.push(`${name}: ${text.textContent} is cut`);
      for (const other of texts.slice(0, index)) {
        const b = box(other);
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 1 && down > 1) flaws.push(`${name}: ${text.textContent} is over ${other.textContent}`);
      }
    });
    for (const axes of chart.querySelectorAll('g.axes'))
      if (!axes.querySelector(':scope > g.line2d [clip-path]')) flaws.push(`${name}: an empty panel`);
  }
  for (const table of document.querySelectorAll('figure table'))
    if (box(table).width > box(table.closest('figure')).width + 1)
      flaws.push(`too wide: ${table.closest('figure').className}`);
  for (const link of document.querySelectorAll('a'))
    if (!document.getElementById(link.hash.slice(1))) flaws.push(`dead link: ${link.href}`);
  if (document.documentElement.scrollWidth > innerWidth) flaws.push('the page scrolls sideways');
  return flaws;
}"""


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    protocols = ("2pc", "saga", "saga-direct", "choreography", *synthetic.CONTROLS)
    runs = [synthetic.study_run(folder / "study"), synthetic.crash_run(folder / "crash", protocols=protocols)]
    return write_report(runs, folder / "out")


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("print", A4_PX)])
async def test_nothing_overlaps_or_is_empty_or_is_fetched(browser, joined, media, width):
    page = await browser.new_page(viewport={"width": width, "height": 720})
    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: noise.append(request.url))
    await page.emulate_media(media=media)
    await page.goto(joined.path.as_uri())
    await page.evaluate("document.querySelectorAll('figure details').forEach(fold => fold.open = true)")
    assert await page.locator("figure.chart").count() >= 5
    assert await page.evaluate(FLAWS) == []
    assert noise == [joined.path.as_uri()]


async def test_the_answer_comes_first_and_a_violation_leads_to_its_timeline(browser, joined):
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    await page.goto(joined.path.as_uri())
    answer = page.get_by_text(joined.summary["recommendation"]["reason"])
    assert (await answer.bounding_box())["y"] < 200
    assert (await page.locator("h2").all_text_contents())[:4] == [
        "Can money be lost?",
        "Who suffers during an outage, and for how long?",
        "What load is held within the objectives?",
        "Where does the winner change?",
    ]
    assert "An invariant broke with unprotected" in await page.locator("#readers .lead").inner_text()
    assert await page.locator(".map td.named").count() >= 2
    await page.locator(".crash-matrix td.bad a").first.click()
    assert "violation partial" in await page.locator("details[open] :target").inner_text()
