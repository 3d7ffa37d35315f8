"""Make the README's picture in a real JupyterLab: `python -m docs.screenshot`, from the top folder.

It needs the `test` extra, and Chromium on PATH.
"""

import tempfile
from pathlib import Path

import labkit.cli
from tests.browser.harness import Tab, chromium, expect, jupyterlab

PICTURE = Path(__file__).with_name("explorer.png")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        jupyterlab(Path(home)) as server,
        chromium() as browser,
    ):
        labkit.cli.main(["build", str(server.folder / "model.onnx")])
        tab = Tab(browser, server, size=(1140, 900), scale=2)
        tab.run("import labkit", 'labkit.explore("model.onnx")')
        tab.widen()
        tab.command("notebook:move-cursor-up")  # the current cell has a blue frame
        cell = tab.cell(1)
        expect(cell.locator(".lk-after .lk-fused")).to_be_visible()
        clutter = """
            .jp-cell-toolbar, .jp-Collapser, .jp-InputPrompt, .jp-OutputPrompt,
            .jp-OutputArea-promptOverlay { display: none !important }
            .jp-Cell { margin-top: 10px !important }
        """
        tab.page.add_style_tag(content=clutter)
        cell.screenshot(path=PICTURE, animations="disabled")
    print("Wrote", PICTURE)


if __name__ == "__main__":
    main()
