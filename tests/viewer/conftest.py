import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.processes import FUSIOND
from tests.viewer.driving import Tab

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    name = os.environ.get("FUSIOND_BROWSER", "chromium")
    if not (program := shutil.which(name)):
        pytest.skip(f"no {name} on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        if "firefox" in name:  # the stock one, over WebDriver BiDi
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        else:
            browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def shared_tab(browser):
    return Tab(browser.new_page(has_touch=browser.browser_type.name == "chromium"))


@pytest.fixture
def tab(shared_tab):
    """A tab that must neither throw nor ask anything of another host."""
    shared_tab.faults.clear()
    shared_tab.page.set_viewport_size({"width": 1000, "height": 640})
    yield shared_tab
    shared_tab.page.goto("about:blank")
    assert not shared_tab.faults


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
