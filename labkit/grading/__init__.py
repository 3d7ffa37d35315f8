"""Grading a class. It knows no lesson, and finds each one through `labkit.labs`.

Start with `pipeline`, which calls the folders in order: `collecting` finds the submissions,
`running` checks them, `results` writes the marks, and `gradebook` enters them in a class list.
`gradescope` writes the zip that runs the same pipeline on Gradescope, with the scripts in
`autograder`.
"""
