"""A page in headless Chromium, and checks on what it shows."""

import re
from contextlib import contextmanager

LAPTOP, PHONE = 1366, 375
SIMULATOR, SYMBOL = "</script><b>x", "=1+1"

_DRAW_ALL = """async () => {
    document.querySelectorAll("details").forEach((details) => (details.open = true));
    dispatchEvent(new Event("beforeprint"));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return [...document.querySelectorAll(".plot")].filter((plot) => !plot.querySelector("svg")).length;
}"""
# Labels that overlap another in their figure, or that its edge cuts off. A text's box has some air above and below.
_CLASHES = """() => [...document.querySelectorAll(".plot")].flatMap((plot) => {
    const frame = plot.getBoundingClientRect();
    const labels = [...plot.querySelectorAll("text")]
        .map((text) => [text.textContent, text.getBoundingClientRect()])
        .filter(([words, box]) => words.trim() && box.width);
    return labels.flatMap(([words, a], place) => [
        ...(Math.max(frame.left - a.left, a.right - frame.right, a.bottom - frame.bottom) > 1 ? [`${words} cut`] : []),
        ...labels.slice(0, place)
            .filter(([, b]) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)
            .map(([other]) => `${words} is over ${other}`),
    ]).map((clash) => `${plot.dataset.figure}: ${clash}`);
})"""
# The heat map has a column for each metric, so it may scroll on a laptop.
_SCROLLING = """() => [...document.querySelectorAll("nav, nav *, .scroll, pre")]
    .filter((one) => one.scrollWidth > one.clientWidth + 1 && !(innerWidth > 600 && one.closest(".heat")))
    .map((one) => one.textContent.slice(0, 80))"""
_PLAIN_LINKS = """() => [...document.links]
    .filter((link) => getComputedStyle(link).textDecorationLine != "underline").map((link) => link.text)"""


@contextmanager
def open_page(browser, path, width=LAPTOP):
    """Fails on any message in the console, and on any request that is not for a file. A phone has touch."""
    problems = []
    device = {"viewport": {"width": width, "height": 768}, "has_touch": width == PHONE, "is_mobile": width == PHONE}
    with browser.new_context(**device, offline=True) as context:
        tab = context.new_page()
        tab.set_default_timeout(60_000)
        tab.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url))
        tab.goto(f"file://{path}")
        yield tab
    assert not problems


def assert_legible(tab):
    """Every figure is drawn, no label is over another, links are underlined, and nothing scrolls sideways."""
    assert tab.evaluate(_DRAW_ALL) == 0
    assert not (clashes := tab.evaluate(_CLASHES)), clashes
    assert tab.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert tab.evaluate(_SCROLLING) == tab.evaluate(_PLAIN_LINKS) == []


def assert_plain_text(tab, *names):
    """These names are there to be read, and have made no element of their own."""
    text = tab.inner_text("body")
    assert [name for name in names if name not in text] == []
    assert tab.locator("b", has_text=re.compile("^x")).count() == 0


def press(element):
    """Tap `element` on a phone, and click it on a laptop."""
    (element.tap if element.page.viewport_size["width"] == PHONE else element.click)()


def read_hover_label(tab, element):
    """Return Plotly's label after a tap on `element` on a phone, or with the mouse over it on a laptop."""
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    box = element.bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if tab.viewport_size["width"] == PHONE:
        tab.touchscreen.tap(*centre)
    else:
        tab.mouse.move(*centre)
    return element.locator("xpath=ancestor::figure").locator(".hoverlayer:has(text)").text_content()


def swipe_up(element):
    """Drag a finger 80 px up from the centre of `element`, and wait until the page has scrolled."""
    tab, box = element.page, element.bounding_box()
    session, start = tab.context.new_cdp_session(tab), tab.evaluate("scrollY")
    for step, kind in enumerate(["touchStart", *["touchMove"] * 4]):
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2 - 20 * step}
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    tab.wait_for_function("start => scrollY > start", arg=start)


def get_key_colours(tab):
    """Return the colour of each series in the page's key, by name."""
    script = "all => all.map(button => [button.innerText.trim(), button.querySelector('i').style.color])"
    return dict(tab.locator(".key button").evaluate_all(script))
