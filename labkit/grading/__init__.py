"""Grading a class: collect the submissions, run each apart, write the results."""
