"""What a learner meets: the start page, and a prediction's buttons."""

from labkit import labs
from labkit.course.workbook import START_PAGE
from tests.browser.harness import expect


def test_labkit_lab_opens_on_the_start_page_and_asks_nothing(any_tab):
    tab = any_tab
    tab.page.goto(f"{tab.server.url}?token={tab.server.token}")
    tab.ready()
    assert tab.page.url.endswith(START_PAGE)
    expect(tab.notebook.locator("h1")).to_be_visible()
    assert tab.page.locator(".jp-Dialog, .Toastify__toast").count() == 0
    # For these, the server would call another host on the browser's behalf.
    assert [url for url in tab.requests if "/api/news" in url or "/api/update" in url] == []


def test_a_button_records_a_prediction_which_outlives_the_kernel(tab):
    lab = labs.find(labs.names()[0])
    question = lab.question(next(iter(lab.predictions)))
    name = tab.run(
        f"import labkit\nlab = labkit.start({lab.name!r})", f"lab.predict({question.name!r})"
    )
    output = tab.output(1)
    expect(output.get_by_text("Choose one.")).to_be_visible()
    output.get_by_role("button", name="A", exact=True).click()
    expect(output.get_by_text("You chose A")).to_be_visible()
    output.get_by_role("button", name="B", exact=True).press("Space")
    expect(output.get_by_text("You chose B")).to_be_visible()

    with tab.page.expect_console_message(lambda message: "model not found" in message.text):
        tab.reopen(name)
    expect(tab.output(1).get_by_text("Predict", exact=True)).to_be_visible()
    expect(tab.output(1).get_by_text("model not found")).to_be_hidden()
    tab.run_all()
    expect(tab.output(1).get_by_text("You chose B")).to_be_visible()
