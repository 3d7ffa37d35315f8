"""What really happens, for each question that the notebook asks first."""

import numpy as np
import onnx

from labkit.course import LabkitError, Level, Outcome, SessionError, load
from labkit.measure.sessions.runtime import captured_log, open_session, run

from .models import graphs, networks
from .models.agreement import Agreement, scores
from .models.extras import quiet_torch
from .models.trials import trial_export


def float64() -> Outcome:
    model, stage = graphs.example("erf_float64"), "checker"
    try:
        with captured_log():
            onnx.checker.check_model(model, full_check=True)
            stage = "load"
            session = open_session(load(model), Level.DISABLE_ALL)
            stage = "run"
            run(session, {model.graph.input[0].name: np.ones((1, 8))})
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Outcome(stage, f"The checker rejects it: {error}")
    except SessionError as error:
        return Outcome(stage, f"The checker passes it, and it fails to {stage}: {error.cause}.")
    return Outcome("works", "This version of the runtime loads it and runs it.")


def relabel() -> Outcome:
    case = graphs.softmax(0)
    try:
        found = Agreement.of(case.expected, scores(graphs.relabelled(case.model, 13), case.x))
    except SessionError as error:
        return Outcome("refused", f"The runtime refuses it: {error.cause}.")
    return Outcome("same" if found.same else "different", f"It loads and runs: {found}.")


def asked() -> Outcome:
    with quiet_torch():
        tried = trial_export(networks.mish(0), "dynamo", 17)
    if tried.model is None:
        return Outcome("error", f"The export fails. {tried.error}")
    operators = ", ".join(tried.model.graph.op_types)
    choice = "granted" if tried.opset == 17 else "other"
    return Outcome(choice, f"No exception. The file has opset {tried.opset} and holds {operators}.")


def branch() -> Outcome:
    with quiet_torch():
        tried = trial_export(networks.limiter(0), "tracer")
    if tried.agreement is None:
        return Outcome("error", f"It fails. {tried.error}")
    choice = "same" if tried.agreement.same else "different"
    return Outcome(choice, f"It exports and loads. On a loud recording: {tried.agreement}.")


def pooling() -> Outcome:
    with quiet_torch():
        original = networks.text(0)
        tried = trial_export(
            original.using(networks.WRONG_ENCODERS["Mean of the real steps"]), "tracer"
        )
        if tried.model is None or tried.agreement is None:
            raise LabkitError(f"This PyTorch cannot export it ({tried.error}); try version 2.13.")
        found = Agreement.of(original.scores(), scores(tried.model, original.fresh))
    choice = "same" if found.same else "classes" if found.classes == 1 else "different"
    return Outcome(choice, f"It exports and runs. Against the packed encoder: {found}.")


PREDICTIONS = {measure.__name__: measure for measure in (float64, relabel, asked, branch, pooling)}
