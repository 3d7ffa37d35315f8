"""The checks of the eight steps, on a notebook or on a folder, and the code that they share."""
