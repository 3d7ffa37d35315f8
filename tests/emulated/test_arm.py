"""On ARM the runtime has no NCHWc layout, and with SME it puts a Conv's channels last."""

import platform

import onnx
import pytest
from labkit.labs.lab03_the_channel_cliff import LAB, Evidence, cnn, show_graphs, show_sweep
from labkit.labs.lab08_smaller_but_slower import figures, measuring, models

from labkit import Study, compare
from labkit.course import Level
from labkit.course.exercise import attempt
from labkit.measure.sessions import machine
from labkit.timing.layout import Layouts
from tests.support import answers


def test_this_is_arm():
    assert (platform.machine(), machine.block_size()) == ("aarch64", None)


def test_lab_3_falls_back_to_its_recording(capsys):
    evidence = Evidence()
    assert "recording from another machine" in repr(evidence)
    for name in set(LAB.predictions) - {"web"}:
        assert "Recorded on another machine" in LAB.predictions[name](evidence).measured
    assert "(recorded)" in repr(show_graphs(evidence))
    show_sweep(evidence)
    assert "Recorded on another machine" in capsys.readouterr().out


@pytest.mark.parametrize("name", [each.name for each in LAB.exercises if not each.needs])
def test_lab_3s_solutions_pass(name):
    result = attempt(LAB.exercise(name), answers(LAB.name), 7)
    assert result, result


def test_convs_with_their_channels_last_are_still_convs():
    study = Study(cnn(16))
    graph = study.at("all").graph
    assert graph.count["NhwcFusedConv"] > 0
    assert Layouts.of(graph) == Layouts(blocked=0, plain=5, reorders=0)


def test_such_a_conv_is_followed_through_its_fusions():
    text = """<ir_version: 8, opset_import: ["": 17]>
    block (float16[1,4,8,8] x, float16[4,4,3,3] W, float16[4] B) => (float16[1,4,1,1] y) {
        a = Conv<pads=[1,1,1,1]>(x, W, B)
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
        b = Conv<pads=[1,1,1,1]>(pooled, W, B)
        sum = Add(b, pooled)
        r = Relu(sum)
        y = GlobalAveragePool(r) }"""
    study = Study(onnx.parser.parse_model(text))
    said = [words for stage in study.history.stages for words, _ in stage.summary]
    assert "Conv became NhwcFusedConv" in said
    assert "NhwcFusedConv + Add + Relu became NhwcFusedConv" in said
    assert "pooled" in [tensor.name for tensor in compare(study).tensors]


def test_what_lab_8_says_of_arm():
    """int8 fuses whole, a key shows the graph of x86-64, and no sum saturates."""
    assert measuring.fuses_int8()
    block = models.block()
    on_x86 = measuring.optimised(block, measuring.X86_RULE, Level.EXTENDED)
    assert sorted(models.float_nodes(on_x86).values()) == ["Add", "Conv"]
    [image] = models.images(block, 1)
    shown = repr(figures.show_one_sum(models.unsigned(block), image))
    assert "This CPU gets the exact sum" in shown
