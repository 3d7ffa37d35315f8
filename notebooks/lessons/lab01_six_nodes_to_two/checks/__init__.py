"""The eight checks. Each works on a notebook's functions, or on a submitted folder of files.

`graph`, `commands`, `equal` and `report` hold the checks themselves. A command's check takes a
model (`probes`), runs the learner's command on it (`command_line`) while watching that it
does not use labkit (`unaided`), and compares its JSON with labkit's own (`matching`). The
report's check uses `markdown` for its headings and numbers, and `claims` for its Yes or No.
"""
