"""Which marks count, and where do they go? The tables, the feedback and the gradebook."""
