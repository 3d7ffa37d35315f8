import labkit
from labkit.text import Table
from labkit.views.static_image import ImageAndTable
from tests import cases


def test_an_exhibit_shows_its_picture_and_then_its_table():
    picture, table = labkit.draw(cases.lab()), Table(["Name"], [["<b>bold</b>"]])
    exhibit = ImageAndTable(picture, table)
    assert repr(exhibit).splitlines() == [picture.alt, "", "Name", "<b>bold</b>"]
    html = exhibit._repr_html_()
    assert html.index("<img") < html.index("<table")
    assert "&lt;b&gt;bold" in html
