"""Where the lab's figures come from: this machine, or a recording if it has no NCHWc."""

import json
from datetime import date
from typing import Any

from labkit import files
from labkit.course import Table
from labkit.measure.sessions import machine
from labkit.text import Displayed
from labkit.timing.timer import Ratio

from .experiments import EXPERIMENTS

RECORDING = "channel_cliff.json"
SECONDS = 1.5


class Evidence(Displayed):
    """The lab's measurements, each made when first needed."""

    def __init__(self) -> None:
        self._results: dict[str, Any] = {}
        self._recording: dict[str, Any] | None = None
        if machine.block_size() is None:
            self._recording = json.loads((files.bundled("data") / RECORDING).read_bytes())

    @property
    def recorded(self) -> bool:
        return self._recording is not None

    @property
    def block(self) -> int:
        """The block size behind the figures."""
        return int(self._environment["block_size"])

    def source(self, name: str = "all") -> str:
        """The label that every figure and result carries."""
        if self._recording is None or name == "web":
            return "Measured on this machine"
        return f"Recorded on another machine ({self._environment['cpu']}, blocks of {self.block})"

    def result(self, name: str, afresh: bool = False) -> Any:
        # WebAssembly is the same everywhere, so it never needs the recording.
        if self._recording is not None and name != "web":
            return self._recording["results"][name]
        if afresh or name not in self._results:
            self._results[name] = EXPERIMENTS[name](SECONDS)
        return self._results[name]

    def ratio(self, name: str) -> Ratio:
        return Ratio(*self.result(name)["ratio"])

    @property
    def _environment(self) -> dict[str, Any]:
        return dict(self._recording["environment"] if self._recording else machine.environment())

    def table(self) -> Table:
        about = self._environment
        rows = [("CPU", about["cpu"]), ("System", about["system"])]
        rows += [("ONNX Runtime", about["onnxruntime"]), ("Block size", about["block_size"])]
        if self._recording is None:
            return Table([], rows, "Every figure in this lab is measured on this machine")
        rows += [("Recorded", self._recording["date"]), ("Script", self._recording["script"])]
        why = (
            f"On this CPU ({machine.cpu_name()}) the runtime has no NCHWc layout, which is what "
            "this lab turns on. The predictions and figures come from the recording above, and "
            "say so. Your own code still runs here, where it will find no such effect, and "
            "every exercise can be passed."
        )
        return Table([], rows, "This lab uses a recording from another machine", [why])


def record(seconds: float, script: str) -> dict[str, Any]:
    """Run the experiments that need NCHWc, and label the results with this machine."""
    results = {name: run(seconds) for name, run in EXPERIMENTS.items() if name != "web"}
    return {
        "schema": 1,
        "script": script,
        "date": date.today().isoformat(),
        "environment": machine.environment(),
        "results": results,
    }
