"""The missed fusions, as `why` finds them. For a large graph, a second process looks for them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from labkit.errors import InputError
from labkit.explain.why import why
from labkit.explain.why.results import Miss
from labkit.measure.model import Model
from labkit.measure.study import Study
from labkit.worker import Stopped, Worker, allow_fork

MIN_NODES = 1000  # a smaller graph is searched in less time than a process takes to start
MAX_BYTES = 2**28  # a second session of a larger model would need too much memory
ON_ATTENTION = (
    "`labkit why MODEL` says whether onnxruntime.transformers.optimizer can fuse attention."
)


def near_misses(model: Model | Study) -> Sequence[Miss]:
    """What `why` finds without the slow transformer optimiser, or nothing if it cannot look."""
    try:
        missed = why(model, attention=False, what_if=False).missed
    except InputError:
        return ()
    return [
        replace(miss, sentence=f"{miss.sentence} {ON_ATTENTION}")
        if miss.pattern == "attention"
        else miss
        for miss in missed
    ]


@contextmanager
def searching(study: Study) -> Iterator[Callable[[], Sequence[Miss]]]:
    """Start the search, so that the block can do other work. The function gives its result."""
    model = study.model
    if model.size < MIN_NODES or model.stored_bytes > MAX_BYTES or os.cpu_count() == 1:
        yield lambda: near_misses(study)
        return
    with Worker(fresh=False) as worker:
        worker.begin(_search_in_worker, replace(model))  # the copy has no cached graph to send
        yield lambda: near_misses(study) if isinstance(got := worker.finish(), Stopped) else got


def _search_in_worker(model: Model) -> Sequence[Miss]:
    allow_fork()
    return near_misses(model)
