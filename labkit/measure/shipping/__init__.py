"""Can the file be moved? Judging portability, and writing a file that is safe to hand on."""
