"""The checks of lab 2: `answers` for what a model computes, and `files` for what is saved."""
