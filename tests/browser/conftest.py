"""`tab` is a browser tab on a shared JupyterLab; `any_tab` runs a test under both base URLs.

When a test ends, each checks that no request left the Jupyter server's origin.
"""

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
def watched_tab(browser, server):
    tab = harness.Tab(browser, server)
    try:
        yield tab
    finally:
        tab.close()
    assert tab.outside == []


@pytest.fixture
def tab(browser, server):
    with watched_tab(browser, server) as opened:
        yield opened


@pytest.fixture(params=["root_server", "server"], ids=["root", "base-url"])
def any_tab(browser, request):
    with watched_tab(browser, request.getfixturevalue(request.param)) as opened:
        yield opened
