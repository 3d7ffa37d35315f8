"""Which marks count, and where do they go?

`scoring` picks the version of each lab that counts. `output_folder` writes the tables and each
learner's feedback, and `overview` writes `class.html`; the pages are in `templates`.
"""
