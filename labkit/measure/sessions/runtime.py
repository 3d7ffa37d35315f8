"""The one place that opens ONNX Runtime sessions, in whatever process calls it.

That is safe for labkit's own models. A user's model goes through `evaluation`, into a worker.
"""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import onnxruntime as ort

from labkit.errors import InputError, one_line, without_colours
from labkit.measure.levels import Level
from labkit.measure.model import SMALL_BYTES, Model
from labkit.worker import Stopped, resources

ort.disable_telemetry_events()  # the Windows wheel ignores ORT_DISABLE_TELEMETRY

Session: TypeAlias = ort.InferenceSession
Feeds = Mapping[str, Any]

INFO, FATAL = 1, 4  # the runtime's log severities


class SessionError(InputError):
    """The runtime would not load or run a model. `cause` is its own message, tidied.

    If it crashed, hung or ran out of memory, `stopped` says which, and so does `cause`.
    """

    def __init__(self, sentence: str, cause: str, stopped: Stopped | None = None) -> None:
        super().__init__(sentence)
        self.cause, self.stopped = cause, stopped

    @property
    def out_of_memory(self) -> bool:
        if self.stopped:
            return self.stopped.kind == "memory"
        return resources.is_out_of_memory(self.cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.cause, self.stopped)


def load_error(model: Model, level: Level, why: Exception | Stopped) -> SessionError:
    """The model's fault in loading. If it is the machine's, `MachineError` is raised instead."""
    cause, stopped = _cause(why)
    error = SessionError(_load_error_message(model, level, cause, stopped), cause, stopped)
    if error.out_of_memory and level is Level.DISABLE_ALL:
        raise resources.memory_error(f"{model.name} does not load even unoptimised: {cause}")
    return error


def run_error(why: Exception | Stopped) -> SessionError:
    cause, stopped = _cause(why)
    sentence = f"The model fails on these inputs ({cause}); give others with --inputs or --dim."
    return SessionError(sentence, cause, stopped)


def open_session(
    model: Model,
    level: Level,
    *,
    disabled: Collection[str] = (),
    save_to: Path | None = None,
    weights_apart: bool = True,
    threads: int = 0,
    severity: int = FATAL,
    configure: Callable[[ort.SessionOptions], None] | None = None,
    providers: list[str] | None = None,
) -> Session:
    """Open `model` at `level`, on the CPU unless `providers` says otherwise.

    `save_to` gets the optimised graph; with `weights_apart`, large tensors go in `NAME.data`.
    `configure` is called last, to change the options; if it adds providers, pass `providers=[]`.
    """
    options = _session_options(model, level, severity)
    options.intra_op_num_threads = threads
    setting = options.add_session_config_entry
    if save_to is not None:
        options.optimized_model_filepath = _runtime_path(save_to)
    if save_to is not None and weights_apart:
        external = "session.optimized_model_external_initializers"
        setting(f"{external}_file_name", f"{save_to.name}.data")
        setting(f"{external}_min_size_in_bytes", str(SMALL_BYTES + 1))
    if configure is not None:
        configure(options)
    try:
        return ort.InferenceSession(
            _runtime_path(model.source) if isinstance(model.source, Path) else model.source,
            options,
            providers=["CPUExecutionProvider"] if providers is None else providers or None,
            disabled_optimizers=[*model.disabled, *disabled],
            enable_fallback=0,  # the fallback prints to stdout and retries without our options
        )
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise load_error(model, level, error) from None
    finally:
        resources.require_disk(*([save_to, Path(f"{save_to}.data")] if save_to else []))


def save_before_casts(model: Model, disabled: Collection[str], path: Path) -> None:
    """Save the graph at ORT_ENABLE_BASIC, before it is fitted to this CPU's kernels.

    A session saves it after Casts have gone in around float16 nodes. The compiler stops sooner.
    """
    options = _session_options(model, Level.BASIC, FATAL)
    options.add_session_config_entry(
        "optimization.disable_specified_optimizers", ";".join(disabled)
    )
    try:
        ort.ModelCompiler(
            options,
            _runtime_path(model.source) if isinstance(model.source, Path) else model.source,
            external_initializers_file_path=f"{path.name}.data",
            graph_optimization_level=options.graph_optimization_level,
        ).compile_to_file(_runtime_path(path))
    except Exception as error:
        raise load_error(model, Level.BASIC, error) from None
    finally:
        resources.require_disk()


def _session_options(model: Model, level: Level, severity: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level.value)
    options.log_severity_level = severity
    setting = options.add_session_config_entry
    setting("session.load_model_format", "ONNX")  # or the file's extension would decide
    for key, value in model.config.items():
        setting(key, value)
    if isinstance(model.source, bytes) and model.data_folder:
        setting(
            "session.model_external_initializers_file_folder_path", _runtime_path(model.data_folder)
        )
    return options


def run(session: Session, feeds: Feeds) -> dict[str, Any]:
    """Every output of one run, by name."""
    try:
        with captured_log():  # it warns, say, when an output is not the shape that was declared
            values = session.run(None, dict(feeds))
    except Exception as error:
        raise run_error(error) from None
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def _runtime_path(path: Path) -> str:
    """The runtime encodes a path as UTF-8 whatever the locale, so undo the locale first."""
    return str(path) if os.name == "nt" else os.fsencode(path).decode(errors="replace")


def _cause(why: Exception | Stopped) -> tuple[str, Stopped | None]:
    if isinstance(why, Stopped):
        return f"the runtime {why.cause.removeprefix('it ')}", why
    resources.raise_if_machine(why)
    return "the runtime ran out of memory" if isinstance(why, MemoryError) else _tidy(why), None


def _tidy(error: Exception) -> str:
    return one_line(without_internals(error).replace(". ", "; "), 400).rstrip(".")


def without_internals(error: BaseException) -> str:
    """The runtime's message without its status code, paths and C++ signatures."""
    message = one_line(error, 4000)
    message = re.sub(r"(const )?\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"^Load model from .*? failed:", "", message)
    return re.sub(r"\S+\.(?:cc|h|cpp):\d+ .*?\)(?: const)?(?: \[with .*?\])? (?!\[)", "", message)


def _load_error_message(model: Model, level: Level, cause: str, stopped: Stopped | None) -> str:
    runtime = f"ONNX Runtime {ort.__version__}"
    if level is not Level.DISABLE_ALL:
        return (
            f"{model.name} fails to load at {level} ({cause}); `labkit report` names the pass "
            "behind it."
        )
    if stopped:
        advice = "try another version of onnxruntime"
        if stopped.kind == "hang":
            advice = "set LABKIT_TIMEOUT to allow more seconds"
        return f"{runtime} cannot load {model.name} even unoptimised ({cause}); {advice}."
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", cause):
        return (
            f"{model.name} has IR version {found[1]} and {runtime} reads up to {found[2]}; "
            f"set its `ir_version` to {found[2]} or lower, or upgrade onnxruntime."
        )
    if found := re.search(r"Opset (\d+) is under.* domain (\S*) is till opset (\d+)", cause):
        return (
            f"{model.name} uses opset {found[1]} of {found[2] or 'ai.onnx'} and {runtime} "
            f"supports up to {found[3]}; export it at a lower opset, or upgrade onnxruntime."
        )
    if found := re.search(r"(\S*):(\S+)\(-?\d+\) is not a registered function/op", cause):
        return (
            f"{model.name} uses the operator {found[2]} from the domain {found[1] or 'ai.onnx'}, "
            f"which {runtime} does not have; `labkit ops` lists what needs replacing."
        )
    return f"{runtime} cannot load {model.name} ({cause}); correct that and export it again."


@dataclass
class Log:
    """What was written to standard error. `text` is filled in when the capture ends."""

    text: str = ""


_stderr_lock = threading.RLock()


@contextmanager
def captured_log(keep: Path | None = None) -> Iterator[Log]:
    """Capture file descriptor 2, where the runtime logs.

    It must be the literal 2: in a Jupyter kernel `sys.stderr.fileno()` is another descriptor.
    `keep` is a file to write it to, where it can still be read after a crash.
    """
    log = Log()
    with _stderr_lock, keep.open("w+b") if keep else tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            log.text = log_text(file.read())


def log_text(written: bytes) -> str:
    """On Windows the runtime logs in UTF-16; everywhere, it colours its warnings."""
    return without_colours(written.replace(b"\0", b"").decode(errors="replace"))
