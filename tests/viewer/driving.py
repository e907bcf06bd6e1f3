"""Serves files from this process, and drives the page."""

import json
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from playwright.sync_api import expect

from fusiond.analysis.playback import Playback
from fusiond.files.truth import read_rules, read_truth
from fusiond.viewer.file_snapshots import FileSnapshots
from fusiond.viewer.file_source import FileSource
from fusiond.viewer.server import listen, serving
from fusiond.viewer.truth import Truth
from tests.processes import wait_until

COUNT_PIXELS = """([canvas, colour, tolerance, [from, to]]) => {
    const { width, height } = (canvas = document.getElementById(canvas));
    const { data } = canvas.getContext("2d").getImageData(from * width, 0, (to - from) * width, height);
    let count = 0;
    for (let n = 0; n < data.length; n += 4) {
        count += colour.every((level, k) => Math.abs(data[n + k] - level) <= tolerance);
    }
    return count;
}"""


@contextmanager
def loaded(messages, config=None, truth=None, start=0.0):
    """A source that holds a whole file. `messages` and `truth` are paths, or what is to be on the lines."""

    def path_of(lines, name):
        if not isinstance(lines, Path):
            Path(folder, name).write_text("\n".join(map(json.dumps, lines)))
        return lines if isinstance(lines, Path) else Path(folder, name)

    with TemporaryDirectory() as folder, TemporaryFile() as spool:
        if truth is not None:
            path = path_of(truth, "truth.jsonl")
            truth = Truth(read_truth(path), read_rules(path))
        source = FileSource("scene", spool, truth)
        playback = Playback(path_of(messages, "messages.jsonl"), config, every_message=True)
        source.load(FileSnapshots(playback, truth, start))
        yield source


@contextmanager
def served(*arguments, **options):
    with loaded(*arguments, **options) as source, serving(source, listen(0)) as url:
        yield url


class Tab:
    def __init__(self, page):
        self.page, self.faults = page, []
        page.set_default_timeout(60_000)
        # Firefox reports a server that has gone as an error of the page's.
        page.on("pageerror", lambda error: "ws://" in error.message or self.faults.append(error))
        page.on(
            "console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text)
        )
        page.on(
            "request", lambda call: call.url.startswith("http://127.0.0.1:") or self.faults.append(call.url)
        )

    def __getitem__(self, selector):
        """What can be expected of an element."""
        return expect(self.page.locator(selector))

    def open_paused(self, url, position):
        self.page.goto(url)
        self["#player"].to_be_visible()
        self.ask("player.playing && player.toggle()")
        self.seek(position)

    def seek(self, position):
        """Returns when that position is drawn."""
        self.ask("(frame.old = true)")
        self.page.locator("#seek").fill(f"{position:g}")
        self.wait(f"!frame.old && frame.file.position === {position}")

    def ask(self, expression):
        """Evaluates an expression over the page's `camera`, `frame`, `player` and `trails`, once drawn."""
        return self.page.evaluate(
            f"""async () => {{
                for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
                const {{ camera, frame, player, trails }} = await import("./main.js");
                return {expression};
            }}"""
        )

    def wait(self, expression):
        return wait_until(lambda: self.ask(expression))

    def pixels(self, colour, tolerance=12, canvas="map", between=(0, 1)):
        self.ask("null")
        levels = list(bytes.fromhex(colour[1:]))
        return self.page.evaluate(COUNT_PIXELS, [canvas, levels, tolerance, between])

    def on_screen(self, x, y):
        """The window's pixel at which a place is drawn."""
        box = self.page.locator("#map").bounding_box()
        left, top = self.ask(f"[camera.screenX({x}), camera.screenY({y})]")
        return box["x"] + left, box["y"] + top

    def in_view(self, x, y):
        (left, top), (right, bottom) = self.ask(
            "[camera.toWorld(0, 0), camera.toWorld(camera.width, camera.height)]"
        )
        return left < x < right and bottom < y < top

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
