"""How long a model takes, measured fairly, and the memory layout that most affects it."""
