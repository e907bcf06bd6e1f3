import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.processes import FUSIOND

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A tab that must neither throw nor ask anything of another host."""
    faults = []
    page = browser.new_page(viewport={"width": 1100, "height": 700})
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def view():
    @contextmanager
    def view(*arguments, port=0):
        """Runs `fusiond view`, and gives its address."""
        command = [*FUSIOND, "view", "--port", str(port), *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.fullmatch(r"Viewer: (http://127.0.0.1:\d+/)\n", process.stdout.readline())[1]
            finally:
                process.terminate()
        assert process.returncode == 0

    return view
