"""`tab` is a browser tab on a shared JupyterLab; `any_tab` runs a test under both base URLs.

When a test ends, each checks that no request left the Jupyter server's origin.
"""

import shutil
from contextlib import contextmanager

import pytest

from tests.support import require

pytest.importorskip("playwright", reason="This needs Playwright; install the `test` extra.")

from tests.browser import harness


@pytest.fixture(scope="package")
def browser():
    require(harness.CHROMIUM)
    with harness.chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    """Under a base URL like JupyterHub's, where a wrong path is the likeliest to show."""
    with harness.jupyterlab(tmp_path_factory.mktemp("lab"), base_url="/user/a-learner/") as running:
        yield running


@pytest.fixture(scope="package")
def root_server(browser, tmp_path_factory):
    with harness.jupyterlab(tmp_path_factory.mktemp("root")) as running:
        yield running


@contextmanager
def watched_tab(browser, server, size=harness.LAPTOP):
    # Tests share the server's folder, and must not find each other's hints and predictions there.
    shutil.rmtree(server.folder / ".progress", ignore_errors=True)
    tab = harness.Tab(browser, server, size)
    try:
        yield tab
    finally:
        tab.close()
    assert tab.outside == []


@pytest.fixture
def tab(browser, server):
    with watched_tab(browser, server) as opened:
        yield opened


@pytest.fixture
def projector(browser, server):
    with watched_tab(browser, server, harness.PROJECTOR) as opened:
        yield opened


@pytest.fixture
def plain_tab(browser, tmp_path):
    """A tab of Notebook 7, on a server that has nothing of labkit."""
    with harness.notebook_7(tmp_path) as running, watched_tab(browser, running) as opened:
        yield opened


@pytest.fixture
def offline(browser):
    """A page with no network, which may ask for nothing but files, and complain of nothing."""
    viewport = dict(zip(("width", "height"), harness.PROJECTOR, strict=True))
    with browser.new_context(offline=True, viewport=viewport) as context:
        page, requests, complaints = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        yield page
    assert [r.url for r in requests if r.resource_type != "document" and r.url[:5] != "data:"] == []
    assert complaints == []


@pytest.fixture(params=["root_server", "server"], ids=["root", "base-url"])
def any_tab(browser, request):
    with watched_tab(browser, request.getfixturevalue(request.param)) as opened:
        yield opened
