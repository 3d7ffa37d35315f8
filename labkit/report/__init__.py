"""How is a study shown as JSON, Markdown or HTML?

`objects` has the JSON that each command prints. `document` is the report on one model: `sections`
chooses what it says, `wording` has the sentences in each language, `page` renders it as HTML, and
`folder` writes its files. `summary` is the short form for a terminal.
"""
