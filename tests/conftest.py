import os

import pytest

import labkit  # noqa: F401  (before onnxruntime, to turn its telemetry off)
from tests import cases as case_builder


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """A folder with every hard case as NAME.onnx. Tests only read it."""
    folder = tmp_path_factory.mktemp("cases")
    case_builder.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def minilm():
    """A function from `model` or `model_quantized` to that MiniLM file, downloaded once."""
    from tests.support import download_minilm

    def get(name="model"):
        try:
            return download_minilm(name)
        except Exception as error:
            pytest.skip(f"MiniLM could not be downloaded: {error}")

    return get


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Browser tests are slow. Tests that share a module's fixture go to one worker, built once."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if config.pluginmanager.hasplugin("xdist") and any(
            f[-1].scope == "module" for f in fixtures
        ):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """`.ci/run` installs everything and sets this switch, so a skip there hides a fault."""
    report = yield
    if report.skipped and os.environ.get("LABKIT_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"Skipped, and LABKIT_NO_SKIPS forbids it: {report.longrepr[2]}"
    return report
