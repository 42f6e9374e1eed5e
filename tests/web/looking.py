"""What any page must hold to, measured in the browser."""

from axe_playwright_python.sync_playwright import Axe

PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
PAPER = {"width": 688, "height": 1000}  # A4, within the margins

_SMALLEST_CHART_TEXT = """Math.min(...[...document.querySelectorAll("svg text")]
  .filter((text) => text.checkVisibility() && text.getBoundingClientRect().width)
  .map((text) => parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""

_BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), broken = [];
  for (const range = new Range(); walker.nextNode(); ) {
    for (const word of walker.currentNode.data.matchAll(/[a-z]{2,12}/gi)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""

_NAMES_OUT_OF_SIGHT = """[...document.querySelectorAll(".scroll")].filter((box) => {
  box.scrollLeft = 1e4;
  const name = box.querySelector("th").getBoundingClientRect();
  return box.checkVisibility() && (name.left < 0 || name.right > 0.6 * innerWidth);
}).map((box) => box.ariaLabel)"""

_SCORES_OUT_OF_SIGHT = """[...document.querySelectorAll(":is(#scores, #losses) tr:not(.kind) td")]
  .filter((cell) => cell.cellIndex <= 2 && cell.getBoundingClientRect().right > innerWidth - 15.5)
  .map((cell) => cell.parentNode.textContent)"""

_CUT_OFF = """[...document.querySelectorAll("main *:not(svg *)")]
  .filter((it) => it.getBoundingClientRect().right > innerWidth + 0.5
    || (it.matches("details > *") && !it.checkVisibility()))
  .map((it) => it.outerHTML.slice(0, 80))"""

_CELLS = """(tables) => tables.map((table) =>
  [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent)))"""


def check_readable(page):
    """On a phone, with a screen reader and on paper."""
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(_SCORES_OUT_OF_SIGHT) == []
    assert page.evaluate(_SMALLEST_CHART_TEXT) >= 10
    assert page.evaluate(_BROKEN_WORDS) == []
    found = Axe().run(page).response["violations"]
    assert [(it["id"], it["nodes"][0]["html"]) for it in found] == []
    assert page.evaluate(_NAMES_OUT_OF_SIGHT) == []

    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    assert page.evaluate(_CUT_OFF) == []
    assert page.evaluate(_BROKEN_WORDS) == []
    page.emulate_media(media="screen")
    page.set_viewport_size(DESK)


def table_in(part):
    """The text of the cells, as `[row's name][column's name]`."""
    found = {}
    for header, *rows in part.locator("table").evaluate_all(_CELLS):
        for name, *cells in rows:
            found.setdefault(name, {}).update(zip(header[1:], cells, strict=False))
    return found


def number(text):
    return float(text.replace(",", ""))
