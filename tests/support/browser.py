"""Reads a report as a browser shows it, or from its file."""

import base64
import gzip
import html
import json
import re

# A chart that is drawn anew replaces the old one a moment later.
_WITH_VIEW = """async (place) => {
  for (let frame = 0; frame < 1000; frame++) {
    await new Promise(requestAnimationFrame);
    const views = Bokeh.index.roots.filter((view) => view.frame && place.contains(view.el));
    const [view] = views;
    if (views.length === 1 && view.has_finished()) return %s;
  }
  throw new Error("the chart was not drawn");
}"""


class Tab:
    def __init__(self, browser, path, width=1280, scheme="light", waits=True):
        self.page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        self.troubles = []
        self.page.on("console", lambda message: self.troubles.append(message.text))
        self.page.on("pageerror", lambda error: self.troubles.append(error.stack))
        self.page.on("dialog", lambda dialog: self.troubles.append("a script opened a dialog"))
        self.page.on("request", self._note)
        self._address = path.as_uri()
        self.page.goto(self._address)
        if waits:
            self.page.wait_for_selector("html[data-ready]", state="attached")

    def _note(self, request):
        if request.url.partition("#")[0] != self._address and not request.url.startswith("data:"):
            self.troubles.append(f"it asked for {request.url}")

    def reload(self):
        self.page.reload()
        self.page.wait_for_selector("html[data-ready]", state="attached")

    def __call__(self, selector):
        return self.page.locator(selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self(selector).all_inner_texts()]

    def plot(self, selector, expression):
        """JavaScript, in which `view` is that of the chart there."""
        return self(selector).evaluate(_WITH_VIEW % expression)

    def spot(self, selector, x, y):
        """Where a chart draws those values, once it is in view."""
        self(selector).scroll_into_view_if_needed()
        box = self(selector).bounding_box()
        across, down = self.plot(
            selector, f"[view.frame.x_scale.compute({x}), view.frame.y_scale.compute({y})]"
        )
        return box["x"] + across, box["y"] + down


def page_data(path):
    """What the page's scripts are given."""
    packed = re.search(r'id="data">([^<]*)<', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def words(markup):
    """The text that it shows."""
    markup = re.sub(r"(?s)<(script|style)\b.*?</\1>|</?(wbr|b|code)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())
