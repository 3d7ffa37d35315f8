"""Turns the learner's notebook into the five files that lab 1 is handed in as.

Two of the files are scripts that must run without the notebook and without labkit. The learner
wrote that code in cells, among experiments and older attempts, so `hand_in()` has to find the
statements that each script needs. That cannot always be done by reading the code. So it writes up
to three drafts of a script, runs them, and keeps the first that works as well as the notebook.

In the order in which they are used:

    submission  `hand_in()` itself, which calls the rest
    statements  splits a cell into statements, and finds the names that each defines and reads
    cells       selects the statements that a function depends on
    scripts     makes the drafts of a script from those statements
    modules     finds the learner's own modules that a script imports
    writer      writes the files and their zip, and never overwrites the learner's edits
    trial       runs and grades the written files outside the notebook
    folder      lets the checks read such files in place of a notebook
"""
