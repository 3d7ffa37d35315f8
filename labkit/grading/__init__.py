"""Grading a class: collect the submissions, check each in a sandbox, write the results."""
