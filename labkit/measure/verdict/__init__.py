"""Are the outputs the same? If not, which pass changed them, and what is the remedy?"""
