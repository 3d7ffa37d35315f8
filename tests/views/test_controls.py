"""Every control, built in a real kernel and operated by the messages that a browser would send.

`make test-oldest` runs this on ipywidgets 7, which Colab has.
"""

import onnx
import pytest
from jupyter_client.manager import start_new_kernel

from tests import cases

pytestmark = pytest.mark.slow

VIEW = "application/vnd.jupyter.widget-view+json"
RECORDED_SWEEP = """
from labkit.labs import lab03_the_channel_cliff as cliff
from unittest.mock import patch

with patch("labkit.measure.sessions.machine.block_size", lambda: None):  # so nothing is timed
    evidence = cliff.Evidence()
cliff.show_sweep(evidence)
"""


class FrontEnd:
    """Keeps the widgets' states, by their ids, and the outputs of the last cell or action."""

    def __init__(self, client):
        self.client, self.states, self.outputs = client, {}, []

    def run(self, code):
        """Run a cell, and return the state of the one widget that it displays, if it has one."""
        self._until_idle(self.client.execute(code, allow_stdin=True))
        views = [output[VIEW]["model_id"] for output in self.outputs if VIEW in output]
        assert len(views) <= 1
        return self.states[views[0]] if views else None

    def children(self, box):
        return [self.states[child.removeprefix("IPY_MODEL_")] for child in box["children"]]

    def click(self, button):
        self._until_idle(self._send(button["id"], method="custom", content={"event": "click"}))

    def change(self, widget, **state):
        self._until_idle(self._send(widget["id"], method="update", state=state, buffer_paths=[]))

    def ask(self, view, **request):
        """The reply to a request from the script of the explorer or the playground."""
        self._send(view["line"], method="custom", content={"id": 1, **request})
        while True:
            content = self._receive()["content"]
            if content.get("comm_id") == view["line"]:
                return content["data"]["content"]

    def _send(self, comm, **data):
        message = self.client.session.msg("comm_msg", {"comm_id": comm, "data": data})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def _until_idle(self, request):
        self.outputs = []
        while True:
            message = self._receive()
            idle = message["content"].get("execution_state") == "idle"
            if idle and message["parent_header"].get("msg_id") == request:
                return

    def _receive(self):
        message = self.client.get_iopub_msg(timeout=300)
        kind, content = message["msg_type"], message["content"]
        assert kind not in ("error", "stream"), content
        if kind in ("comm_open", "comm_msg"):
            state = self.states.setdefault(content["comm_id"], {"id": content["comm_id"]})
            state.update(content["data"].get("state", {}))
        elif kind in ("display_data", "update_display_data"):
            self.outputs.append(content["data"])
        return message


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    onnx.save(cases.lab(), folder / "lab.onnx")
    manager, client = start_new_kernel(startup_timeout=300, cwd=folder)
    try:
        front_end = FrontEnd(client)
        front_end.run("import labkit\nfrom labkit.labs import lab01_six_nodes_to_two as lesson")
        yield front_end
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_prediction_takes_a_click_until_its_result_is_shown(page):
    row = page.run("lab = labkit.start('01_six_nodes_to_two')\nlab.predict('constant')")
    buttons = page.children(row)
    page.click(buttons[1])
    assert "You chose B, so go on." in page.outputs[-1]["text/plain"]
    assert [b["description"] for b in buttons if b["button_style"]] == ["B"]
    page.run("lab.reveal('constant', 'lab.onnx')")
    assert all(button["disabled"] for button in buttons)


def test_the_level_toggle_redraws(page):
    toggle, picture = page.children(page.run("lesson.level_toggle('lab.onnx')"))
    assert "FusedGemm" not in picture["value"]
    page.change(toggle, index=2)
    assert "FusedGemm" in picture["value"]


def test_the_width_slider_redraws(page):
    slider, picture = page.children(page.run(RECORDED_SWEEP))
    page.change(slider, value=19)
    assert "Width 19 against 16" in picture["value"]


def test_the_explorer_gets_its_times_and_netron(page):
    explorer = page.run("labkit.explore('lab.onnx')")
    assert len(page.ask(explorer, time="ORT_ENABLE_ALL")["layer"]["rows"]) == 2
    assert len(page.ask(explorer, netron=[[0, "The file"]])["panes"]) == 1


def test_the_playground_answers_an_edit(page):
    playground = page.run("labkit.playground()")
    text = "g (float[2] x) => (float[2] y) { t = Identity(x)  y = Relu(t) }"
    reply = page.ask(playground, **playground["current"] | {"text": text})
    assert reply["frames"]["levels"][-1]["nodes"] == 1


def test_netron_and_the_presenter_are_displayed(page):
    assert len(page.run("labkit.netron('lab.onnx')")["panes"]) == 1
    presenter = page.run("from labkit.views.presenter import present\npresent()")
    assert presenter["comm_id"] == presenter["id"]
