"""Running a model for a check, a prediction or a figure."""

from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, load
from labkit.measure.sessions.evaluation import opened
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Outputs


def run_model(model: ModelLike, feeds: Feeds, level: Level = Level.DISABLE_ALL) -> Outputs:
    """Run `model` once on the CPU, and return every output by name.

    It runs in a worker process, so a learner's model that crashes the runtime cannot take the
    notebook's kernel with it. A model that does not load or run raises `SessionError`; inside
    `require_runs`, that becomes feedback.
    """
    with opened(load(model), level, save=False) as session:
        return session.run(feeds)
