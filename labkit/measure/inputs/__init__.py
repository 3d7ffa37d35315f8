"""Which inputs are tried? Making valid inputs, and searching for those that show a fault.

- `spec` holds what the user chose, and reads and writes .npz files.
- `roles` finds out how the model uses each input: as an index, a mask, a shape and so on.
- `axes` classifies the dynamic axes, and guesses sizes for them.
- `generate` turns a `Plan` (sizes, a seed and a style) into arrays.
- `probes` lists the plans that are worth trying, such as odd sizes and negative integers.
- `search` runs those within a budget. Its `trials` is the entry point.
- `randomness` finds the outputs that depend on random operators.
"""
