"""Which exercises pass? Running and checking each submission in a sandboxed process."""
