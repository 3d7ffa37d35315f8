"""Can this file be moved to another machine or runtime, and what is the best file that can?

`portability` judges one file. `ship` writes the first of the `candidates` that passes its checks.
To build a candidate, `folds` keeps the optimiser from making it larger, `cleaning` removes what
only ONNX Runtime accepts, and `saving` writes it with its weights.
"""
