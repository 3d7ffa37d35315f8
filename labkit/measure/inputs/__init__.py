"""Which inputs are tried? Making valid inputs, and searching for those that show a fault."""
