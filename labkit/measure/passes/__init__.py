"""Which pass did what? Replaying the optimiser, and tracing each node to its source.

- `replay` runs a level one pass at a time.
- `diff` finds the rewrites between two graphs.
- `history` chains those graphs as stages, and traces each node back to the file.
- `changes` merges the rewrites between any two stages.
- `atlas` reads the description and the example of each pass, and `examples` runs those examples.
"""
