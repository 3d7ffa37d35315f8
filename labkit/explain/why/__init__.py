"""Where does a model lose time, and why? A cause is named only if removing it changed the graph.

On the whole model:

- `changes` and `unsigned` are the changes, and `what_if` tries and times them.
- `saturation` measures how far integer kernels move the outputs.
- `leftovers` finds float islands, ConvInteger chains and layout breaks in the optimised graph.

On one pattern at a time:

- `source` indexes the model's tensors, and `patterns` finds the subgraphs that nearly fuse.
- `piece` copies one such subgraph into a small model that can be edited.
- `causes` lists the possible causes, each with an edit that removes it.
- `experiments` tries those edits on the real optimiser.
- `attention` asks the runtime's separate optimiser for transformers.

For both:

- `misses` groups what was missed by its cause, and gives it its share of the time.
- `fix` writes the changes that keep the outputs and are not slower into a copy of the model.
- `results` has the findings as a table and JSON, and `wording.toml` has their words.
"""

import os
from dataclasses import replace
from pathlib import Path

from labkit import files
from labkit.explain.profile import Profile, profile
from labkit.explain.why import misses
from labkit.explain.why.experiments import apply_changes
from labkit.explain.why.patterns import find
from labkit.explain.why.results import CHANGES, Explanation
from labkit.explain.why.source import Source
from labkit.explain.why.what_if import Experiments
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.study import Study
from labkit.progress import working
from labkit.text import plural


def why(
    model: ModelLike | Study,
    *,
    fix: str | os.PathLike[str] | None = None,
    attention: bool = True,
    time: bool = False,
    what_if: bool = True,
    never_empty: bool = False,
) -> Explanation:
    """Find what keeps a model from faster kernels, by changing it and asking the real optimiser.

    Args:
        model: A path, a `ModelProto` or a `Study`.
        fix: Where to write a copy with the changes that keep the inputs and outputs, and do not
            measure slower. It is verified on the study's inputs. This implies `time`.
        attention: Whether to ask `onnxruntime.transformers.optimizer` about unfused attention,
            which takes some seconds.
        time: Whether to profile the model and time each whole-model change.
        what_if: If false, only missed patterns are listed, and no leftovers. A whole-model change
            is then tried only as the cause of a miss that no experiment on one pattern can find.
        never_empty: Whether `fix` may keep a change that fails when an input has an axis of size 0.
    """
    timed = time or fix is not None
    study = model if isinstance(model, Study) else Study(model, run=timed, search=fix is not None)
    out = None if fix is None else Path(fix).expanduser()
    if out:
        files.check_output(out, study.model.files)
    study.at(Level.DISABLE_ALL).require()
    times = _profile(study) if timed else None
    with working(f"Looking for missed fusions in {study.model.name}"):
        source = Source(study.model)
        names = [name for name, change in CHANGES.items() if what_if or not change.local]
        whole = Experiments(study, source, names, timed)
        matches = find(source)
        unfused = misses.unfused(study, source, matches)
        blocks = [match for match in unfused if match.pattern.name == "attention"]
        others = [match for match in unfused if match.pattern.name != "attention"]
        groups = misses.investigate_and_group(source, others)
        missed = list(misses.describe_groups(source, groups, whole))
        if blocks:
            missed.append(misses.describe_attention(source, blocks, attention))
        missed = misses.with_shares(missed, times) if times else missed
        if what_if:
            missed += misses.describe_leftovers(study, missed, whole, times)
    missed.sort(key=lambda miss: -(miss.share or 0))
    found = Explanation(study.model.name, tuple(missed), len(matches) - len(unfused), profile=times)
    if what_if:
        listed, tried = whole.results(), tuple(name for name in names if name not in whole.failed)
        found = replace(found, what_if=listed, tried=tried, together=whole.together())
    if out:
        from labkit.explain.why.fix import write_fixed

        pieces = [
            [apply_changes(source, match, finding.fix_changes) for match, finding in group]
            for group in groups
            if group[0][1].fix_changes
        ]
        found = replace(found, fix=write_fixed(whole, pieces, out, never_empty))
    return replace(found, warnings=_warnings(source, whole))


def _profile(study: Study) -> Profile:
    if study.error(Level.ALL):  # perhaps only on one of the search's unusual inputs
        study = Study(study.model, inputs=study.baseline.feeds[0])
    return profile(study)


def _warnings(source: Source, whole: Experiments) -> tuple[str, ...]:
    found = [f"The change {name} could not be tried. {why}" for name, why in whole.failed.items()]
    if nested := source.model.nested.total():
        found.append(
            "If, Loop and Scan bodies were not looked into for patterns or leftovers; they hold "
            f"{plural(nested, 'node')}."
        )
    return tuple(found)
