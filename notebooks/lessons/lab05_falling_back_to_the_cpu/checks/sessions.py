"""Checks of the two exercises that open a real session on WebGPU."""

import onnxruntime as ort

from labkit.backends import webgpu
from labkit.backends.providers import CPU
from labkit.course import Work, Wrong, require_equal, require_type
from labkit.measure.sessions.runtime import run

from .. import models
from ..models import running


def profile(work: Work, seed: int) -> str:
    webgpu.enable()
    both = [webgpu.PROVIDER, CPU]
    cases = [(models.plain(seed), [CPU]), (models.loop(seed, 2 + seed % 4), both)]
    for model, providers in [*cases, (models.wide_types(seed), both)]:
        given, about = running.feeds(model, seed), f"the {model.graph.name} model, {providers}"
        expected = running.operators_by_provider(model, providers, given)
        got = work.call("profile", model, list(providers), given, given=about)
        require_type(got, dict, "profile", "a dict")
        if not all(isinstance(operators, list) for operators in got.values()):
            raise Wrong("Return a dict from each provider to a list of operators.", got=got)
        right = {provider: sorted(ops.elements()) for provider, ops in expected.items()}
        found = {provider: sorted(ops, key=str) for provider, ops in got.items() if ops}
        require_equal(
            right,
            found,
            "These are not the operators of one run; each list is sorted here.",
            given=about,
        )
    copies = sum(n for ops in expected.values() for op, n in ops.items() if "Memcpy" in op)
    return f"It matches the runtime's profile, {copies} Memcpy nodes included."


def strict(work: Work, seed: int) -> str:
    webgpu.enable()
    whole = models.plain(seed)
    about = "a model that WebGPU takes whole"
    session = work.call("open_strictly", whole, webgpu.PROVIDER, given=about)
    require_type(session, ort.InferenceSession, "open_strictly", "the InferenceSession")
    if session.get_providers()[0] != webgpu.PROVIDER:
        raise Wrong("The session does not start with `provider`.", got=session.get_providers())
    given = running.feeds(whole, seed)
    if not running.gap(running.run_stages([whole], [given]), [run(session, given)]).within(1e-3):
        raise Wrong("The session runs another model than the one that it was given.")
    for model in (models.detector(seed), models.wide_types(seed)):
        try:
            work.call("open_strictly", model, webgpu.PROVIDER)
        except Wrong:
            continue
        raise Wrong(
            "It did not raise for a model that falls back.", given=f"the {model.graph.name} model"
        )
    return "It opens a model that WebGPU takes whole, and refuses two that fall back."
