"""The five files that a learner hands in: writing them, and reading them back."""
