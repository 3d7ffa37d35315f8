"""The checks, a file for each topic. `support` has what they share."""
