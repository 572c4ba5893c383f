"""Opening a page in the real chromium on PATH."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from support import tool

PHONE = 375
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """A Playwright browser, for pages that a server on loopback provides."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(path, *, width=1200, dark=False):
    """A Playwright page on an HTML file. Fails if it has a script, logs an error or fetches anything."""
    address = Path(path).resolve().as_uri()
    with chromium() as browser:
        page = browser.new_page(
            viewport={"width": width, "height": 900}, color_scheme="dark" if dark else "light", offline=True
        )
        faults = []
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(address)
        assert page.locator("script").count() == 0
        yield page
        assert not faults


def overflows(page, width=PHONE):
    """Whether the page scrolls sideways in a window this wide."""
    page.set_viewport_size({"width": width, "height": 900})
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


# Each visible line of text gets a box. Boxes are trimmed to about their ink, since those of
# neighbouring lines may touch. What lies beyond the edge of a box that scrolls can still be read.
_TEXT_FAULTS = """() => {
  const faults = new Set(), boxes = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const text = node.data.trim().slice(0, 40), parent = node.parentElement;
    if (!text || !parent.checkVisibility({visibilityProperty: true})) continue;
    range.setStart(node, node.data.search(/\\S/));
    range.setEnd(node, node.data.trimEnd().length);
    for (const rect of range.getClientRects()) {
      if (!rect.width) continue;
      const trim = rect.height / 5;
      const box = {node, text, left: rect.left + 1, right: rect.right - 1};
      Object.assign(box, {top: rect.top + trim, bottom: rect.bottom - trim});
      let scrolls = false;
      for (let outer = parent; outer && !scrolls; outer = outer.parentElement) {
        const root = outer === document.documentElement, style = getComputedStyle(outer);
        if (!root && style.overflowX === "visible") continue;
        const edge = outer.getBoundingClientRect();
        const beyond = box.left < edge.left || box.right > edge.right;
        scrolls = !root && ["auto", "scroll"].includes(style.overflowX);
        if (scrolls) box.right = Math.min(box.right, edge.right);
        else if (beyond || box.top < edge.top || box.bottom > edge.bottom) faults.add(`clipped: ${text}`);
      }
      if (box.left < box.right) boxes.push(box);
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((a, place) => {
    for (let next = place + 1; next < boxes.length && boxes[next].top < a.bottom; next++) {
      const b = boxes[next];
      if (a.node !== b.node && a.left < b.right && b.left < a.right)
        faults.add(`overlap: ${[a.text, b.text].sort().join(" | ")}`);
    }
  });
  return [...faults];
}"""


def text_faults(page, widths=(360, 390)):
    """The visible text, in HTML or SVG, that is cut off or lies over other text at any of these widths."""
    faults = []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 900})
        faults += [f"{width} px, {fault}" for fault in page.evaluate(_TEXT_FAULTS)]
    return faults
