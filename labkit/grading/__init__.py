"""Grading a class. It knows no lesson, and finds each one through `labkit.labs`.

Start with `pipeline`, which calls the three folders in order: `collecting` finds the submissions,
`running` checks them, and `results` writes the marks. `gradescope` writes the zip that runs the
same pipeline on Gradescope, with the scripts in `autograder`.
"""
