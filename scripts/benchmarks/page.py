"""The viewer's page in headless Chromium, which draws without a GPU."""

import re
import shutil
import subprocess

from playwright.sync_api import sync_playwright

from benchmarks.bench import Bench
from benchmarks.processes import FUSIOND, running
from benchmarks.sockets import SCAN_RATE

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Pictures of different times that the page holds at an animation frame, each second.
COUNT_PICTURES = """async (seconds) => {
    const page = await import("./main.js");
    const [times, end] = [new Set(), performance.now() + 1000 * seconds];
    while (performance.now() < end) {
        await new Promise(requestAnimationFrame);
        times.add(page.frame.t);
    }
    return (times.size - 1) / seconds;
}"""


def fluidity(bench: Bench) -> None:
    """the page at 1,000 live tracks, with the daemon and the simulator on the same machine"""
    if not (chromium := shutil.which("chromium")):
        raise FileNotFoundError("chromium is not on PATH")
    command = [*FUSIOND, "demo", "--objects", "1000", "--seed", str(bench.seed), "--port", "0"]
    with (
        running(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as demo,
        sync_playwright() as playwright,
    ):
        url = next(match[1] for line in demo.stderr or () if (match := re.search(rb"Viewer: (\S+)", line)))
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.goto(url.decode())
        page.wait_for_function("() => document.getElementById('count').textContent > 900")
        page.wait_for_timeout(4000)  # until the trails have their full length
        rates = bench.interleave(3, {0: lambda seed: page.evaluate(COUNT_PICTURES, bench.sized(3))})
    bench.ratio("pictures shown / scans sent", rates[0], SCAN_RATE, "/s")
