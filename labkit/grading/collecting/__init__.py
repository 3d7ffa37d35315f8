"""What was handed in, and by whom? Reading folders, archives and the downloads of platforms."""
