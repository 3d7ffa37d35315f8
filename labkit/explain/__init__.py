"""From what to why: a missed fusion, the first tensor that parts, and where the time goes."""
