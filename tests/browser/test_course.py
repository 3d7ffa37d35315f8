"""What a learner meets on coming back to a lab, and after a slip that outlives its cell."""

from tests.browser.harness import expect

START = "import labkit, onnxruntime as ort\nlab = labkit.start('02_your_own_model')"


def test_hints_and_predictions_stay_as_they_were_left(tab):
    name = tab.run(START, "lab.hint('tied')", "lab.predict('misspelt')", "lab.reveal('misspelt')")
    tab.run_all()
    expect(tab.output(1)).to_contain_text("Hint 1 of 3")
    for shown in ("Hint 1 of 3", "Hint 2 of 3"):
        tab.run_cell(1)
        expect(tab.output(1)).to_contain_text(shown)
    button = tab.output(2).get_by_role("button", name="C", exact=True)
    button.click()
    expect(tab.output(2)).to_contain_text("You chose C, so go on.")
    tab.run_cell(3)
    expect(button).to_be_disabled()

    tab.reopen(name)
    expect(tab.output(2).get_by_text("You chose C, and have seen the result.")).to_be_visible()
    assert "run this cell" not in tab.output(2).inner_text().lower()
    tab.run_all()
    expect(tab.output(1)).to_contain_text("Hint 2 of 3")


def test_a_class_that_a_cell_changed_is_put_back_at_once(tab):
    slip = "options = ort.SessionOptions\noptions.log_severity_level = 3"
    tab.run(START, START, slip, "ort.SessionOptions().log_severity_level")
    expect(tab.output(2).get_by_text("ort.SessionOptions()")).to_have_count(1)
    expect(tab.output(3)).to_contain_text("-1")


def test_buttons_still_count_after_the_first_cell_runs_again(tab):
    mine = "def shout(path):\n    return [\n        word.uper() for word in ['a']\n    ]"
    cells = "lab.predict('misspelt')", "lab.hint('tied')", "lab.reveal('misspelt')"
    tab.run(START, *cells, mine, "lab.run('shout', 'a.onnx')")
    expect(tab.output(5).locator("mark")).to_have_text("word.uper")
    tab.run_cell(0)
    for shown in ("Hint 1 of 3", "Hint 2 of 3"):
        tab.run_cell(2)
        expect(tab.output(2)).to_contain_text(shown)
    button = tab.output(1).get_by_role("button", name="C", exact=True)
    button.click()
    expect(tab.output(1)).to_contain_text("You chose C, so go on.")
    tab.run_cell(3)
    expect(button).to_be_disabled()
    tab.run_cell(2)
    expect(tab.output(2)).to_contain_text("Hint 2 of 3")
