import pytest

import labkit
from labkit.views import plots
from labkit.views.figure import literal, plot
from tests import cases as build
from tests.support import python
from tests.views.support import words


def test_operators_are_counted_at_each_level():
    image = plots.operators(build.lab())
    assert "BASIC: Gemm, Relu, Mul. EXTENDED: com.microsoft.FusedGemm, Mul" in image.alt
    assert "BASIC 3 nodes" in words(image.svg)
    assert "<pattern" in image.svg  # the vendor's bars are hatched


def test_errors_show_the_measured_share_and_the_tolerance(cases):
    study = labkit.Study(cases / "second_output_differs.onnx")
    shown = words(plots.errors(study).svg)
    assert f"{study.equality.levels['ORT_ENABLE_ALL'].relative:.2g}" in shown.split()
    assert f"tolerance {study.equality.tolerance.relative:g}" in shown


@pytest.mark.parametrize(
    ("name", "word"),
    [("fails_when_optimised", "fails"), ("random_noise", "undecided"), ("nan_output", "identical")],
)
def test_errors_say_so_where_there_is_no_number(cases, name, word):
    assert word in words(plots.errors(cases / f"{name}.onnx").svg)


def test_a_figure_keeps_names_as_text_and_is_the_same_each_time():
    def paint(figure):
        figure.subplots().set_title(literal("$a$ <b> 모델"))

    assert "$a$ <b> 모델" in words(plot(paint, "A title").svg)
    assert plot(paint, "A title") == plot(paint, "A title")


def test_a_figure_leaves_matplotlib_as_it_was():
    ran = python(
        "-c",
        "import sys, matplotlib\n"
        "from labkit.views.figure import plot\n"
        "before = matplotlib.rcParams.copy()\n"
        "plot(lambda figure: figure.subplots().set_title('\\ubaa8'), 'A title')\n"
        "same = dict.items(before) == dict.items(matplotlib.rcParams)\n"
        "print(same, 'matplotlib.pyplot' in sys.modules)",
    )
    assert (ran.out.split(), ran.err) == (["True", "False"], "")
