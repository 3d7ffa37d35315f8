"""A real JupyterLab on loopback, and Chromium to drive it.

    def test_something(tab):
        tab.run("import labkit", "labkit.draw('model.onnx')")  # a new notebook, with these cells
        expect(tab.output(1).locator("svg")).to_be_visible()

The fixtures are in `conftest.py`. Every wait is for a condition, never for a length of time.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

from labkit.needs import Need

__all__ = [
    "CHROMIUM",
    "LAPTOP",
    "PROJECTOR",
    "Server",
    "Tab",
    "chromium",
    "click_in_sight",
    "expect",
    "jupyterlab",
    "netron_nodes",
    "notebook_7",
]

LAPTOP, PROJECTOR = (1366, 768), (1280, 720)
PATIENCE = 180  # seconds; only a failing test waits this long
expect.set_options(timeout=PATIENCE * 1000 / 2)

# Without these, Chromium itself calls home, which is no part of what is under test.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def _executable():
    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    return next(filter(None, map(shutil.which, names)), None)


CHROMIUM = Need("Chromium", lambda: bool(_executable()), "install it and put it on PATH")


@contextmanager
def chromium():
    CHROMIUM.require()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_executable(), args=QUIET)
        yield browser
        browser.close()


@dataclass(frozen=True)
class Server:
    """`url` ends with the base URL and a slash. `folder` is the one that JupyterLab shows."""

    url: str
    token: str
    folder: Path
    is_lab: bool = True


def jupyterlab(home, *flags, base_url="/"):
    """Run `labkit lab`. Its notebooks, settings and log are all kept under `home`."""
    return _serving(home, ["-m", "labkit", "lab", home / "workbook", *flags], base_url, True)


def notebook_7(home):
    """Run Jupyter Notebook in a process that cannot import labkit, although its kernels can."""
    start = "import sys; sys.modules['labkit'] = None; from notebook.app import main; main()"
    (home / "workbook").mkdir(parents=True)
    return _serving(home, ["-c", start, home / "workbook", "--allow-root"], "/", False)


@contextmanager
def _serving(home, arguments, base_url, is_lab):
    folder, log = home / "workbook", home / "server.log"
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    env = os.environ | {name: str(home / name.lower()) for name in private}
    command = [
        *(sys.executable, *arguments, "--no-browser", "--ip=127.0.0.1", "--port=0"),
        *(f"--ServerApp.base_url={base_url}", "--expose-app-in-browser"),
    ]
    home.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as sink:
        process = psutil.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
    try:
        found = _announcement(process, Path(env["JUPYTER_RUNTIME_DIR"]), log)
        yield Server(f"http://127.0.0.1:{_port(process)}{base_url}", found["token"], folder, is_lab)
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def _port(process):
    for member in [process, *process.children(recursive=True)]:
        for connection in member.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                return connection.laddr.port
    return None


def _announcement(process, runtime, log):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(StopIteration, ValueError, psutil.NoSuchProcess):
            found = json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())
            if _port(process):
                return found
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(encoding='utf-8')}")


def netron_nodes(output, pane=0):
    """The operators that one of an output's Netron frames has drawn."""
    return output.locator("iframe").nth(pane).content_frame.locator(".graph-node .node-item-type")


def click_in_sight(target):
    """Wait until `target` is on the screen, and click there with the mouse, as a person does.

    Playwright's own click scrolls the page if its first try finds the target hidden, as Netron's
    nodes are during layout. The presenter scrolls back at once, and inside a scaled frame
    Playwright does not notice that its click then lands somewhere else.
    """
    expect(target).to_be_visible()
    expect(target).to_be_in_viewport(ratio=0.99)
    box = target.bounding_box()
    target.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


class Tab:
    """One browser tab on a server. `page` is Playwright's; `requests` is every URL asked for."""

    def __init__(self, browser, server, size=LAPTOP, scale=1):
        self.server, self.requests = server, []
        viewport = {"width": size[0], "height": size[1]}
        # Playwright would force a light scheme on frames and images, whatever the page's theme.
        self.context = browser.new_context(
            viewport=viewport, device_scale_factor=scale, color_scheme="null"
        )
        self.context.set_default_timeout(PATIENCE * 1000)
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page = self.context.new_page()
        self.page.on("websocket", lambda socket: self.requests.append(socket.url))

    @property
    def outside(self):
        """The requests that were for anywhere but the Jupyter server."""
        own = ("", urlsplit(self.server.url).netloc)  # data: and blob: addresses have no host
        return [url for url in self.requests if urlsplit(url).netloc not in own]

    @property
    def notebook(self):
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Notebook")

    def cell(self, which):
        """A cell, by its index or by some text of its source, scrolled into view."""
        if isinstance(which, str):
            which = next(i for i, cell in enumerate(self.cells()) if which in cell["source"])
        self._panel("panel.content.scrollToItem(arg, 'start')", which)
        return self.notebook.locator(f'.jp-Cell[data-windowed-list-index="{which}"]')

    def output(self, which):
        return self.cell(which).locator(".jp-Cell-outputArea")

    def cells(self):
        """The cells as they would be saved, outputs included."""
        return self._panel("panel.model.toJSON().cells")

    def open(self, name):
        """Open a notebook of the server's folder, alone, and wait for its kernel."""
        place = f"lab/workspaces/{secrets.token_hex(4)}/tree" if self.server.is_lab else "notebooks"
        self.page.goto(f"{self.server.url}{place}/{quote(name)}?token={self.server.token}")
        self.ready()

    def ready(self):
        self.page.wait_for_function(
            """() => {
                const panel = window.jupyterapp?.shell.currentWidget;
                const kernel = panel?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus === "connected" && kernel.status === "idle";
            }""",
            polling=200,
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def run(self, *sources):
        """Make a notebook of these code cells, open it and run it. Returns its name."""
        name = f"test-{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source) for source in sources],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.server.folder / name)
        self.open(name)
        self.run_all()
        assert not self.errors(), self.errors()
        return name

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run_cell(self, index):
        self._panel("(panel.content.activeCellIndex = arg, panel.content.deselectAll())", index)
        self.command("notebook:run-cell")

    def errors(self):
        """Every traceback and everything on stderr in the notebook."""
        outputs = [output for cell in self.cells() for output in cell.get("outputs", ())]
        return [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]

    def command(self, name, **args):
        """Run a JupyterLab command, such as `docmanager:save`, to its end."""
        self._panel("jupyterapp.commands.execute(...arg).then(() => null)", [name, args])

    @contextmanager
    def dark_theme(self):
        """The server remembers a theme for later tabs, so the light one is always put back."""
        try:
            self._set_theme("Dark")
            yield
        finally:
            self._set_theme("Light")

    def _set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def widen(self):
        """Put the file browser away."""
        self._panel("jupyterapp.shell.collapseLeft()")

    def stop_kernel(self):
        self._panel("panel?.sessionContext?.shutdown()")

    def restart_kernel(self):
        self._panel("panel.sessionContext.restartKernel()")
        self.ready()

    def reopen(self, name):
        """Save the notebook, stop its kernel and open it again, as on the next day."""
        self.command("docmanager:save")
        self.stop_kernel()
        self.open(name)

    def close(self):
        if self.page.evaluate("Boolean(window.jupyterapp)"):
            self.stop_kernel()
        self.context.close()

    def _panel(self, expression, arg=None):
        # Playwright sets no time limit on a script, and a cell may never finish.
        return self.page.evaluate(
            f"""(arg) => {{
                const panel = jupyterapp.shell.currentWidget;
                const late = (_, fail) => setTimeout(fail, {PATIENCE * 4000}, "No answer in time.");
                return Promise.race([{expression}, new Promise(late)]);
            }}""",
            arg,
        )
