"""What a study keeps, and what can be done with it."""

import pickle

import numpy as np
import pytest

import labkit
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.naming import with_node_names
from labkit.measure.sessions.runtime import SessionError, open_session, run


def test_only_the_source_claims_to_be_runnable(lab_graph):
    study = labkit.Study(lab_graph)
    source, *later = (stage.model for stage in study.history.stages)
    assert len(source.whole().graph.node) == 6
    assert not any(isinstance(kept, Model) for kept in [*later, study.at("all").require()])
    with pytest.raises(labkit.LabkitError, match="without their weights"):
        labkit.Study(later[0])


def test_a_refusal_and_a_baseline_pickle(lab_graph):
    error = pickle.loads(pickle.dumps(SessionError("It fails.", "no kernel")))
    assert (str(error), error.cause) == ("It fails.", "no kernel")
    study = labkit.Study(lab_graph)
    baseline = pickle.loads(pickle.dumps(study.baseline))
    assert baseline.agrees(study.answers("all"))
    assert np.array_equal(baseline.answers[0]["y"], study.baseline.answers[0]["y"])


def test_a_model_with_new_node_names_keeps_its_external_weights(cases):
    source = load(cases / "external_data.onnx")
    named = with_node_names(source)
    names = [node.name for node in named.graph.nodes]
    assert all(names) and len(set(names)) == len(names)
    assert with_node_names(named) is named
    assert named.whole().graph.initializer == source.whole().graph.initializer
    baseline = labkit.Study(source).baseline
    assert baseline.agrees([run(open_session(named, Level.ALL), baseline.feeds[0])])
