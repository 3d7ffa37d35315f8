"""The checks of the exercises, one file for each topic."""
