"""Questions put to something other than the CPU optimiser: other runtimes and accelerators."""
