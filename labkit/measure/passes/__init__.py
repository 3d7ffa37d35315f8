"""Which pass did what? Replaying the optimiser, and tracing each node to its source."""
