"""Are the answers the same, and if not, what restores them?

`distance` measures how far an output moved, and `rounding` says how much of that is harmless.
`baseline` applies both to every trial, and `decision` turns the result into the one verdict.
`equality` reports that verdict for the four levels, and `agreement` for two models.
When a level is wrong, `diagnosis` finds the pass, `remedy` finds the session options that avoid
it, and `stale` looks for a wrong shape in the file that misled it.
"""
