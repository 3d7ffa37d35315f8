"""Why does a model behave as it does? There is one module for each command.

- `why` finds the fusions that were missed, and their causes.
- `compare` finds the first tensor at which two models, or two levels, diverge. It reads inner
  tensors with `tensors`, finds the file's names for them with `renaming`, and pairs those of two
  files with `matching` and `quantised`.
- `profile` measures the time of each node, and what each pass saves.
- `check` is a pass-or-fail gate for CI.
"""
