"""Which marks count, and where do they go?

`scoring` picks the version of each lab that counts. `output_folder` writes `grades.csv` and each
learner's feedback, and `overview` writes `class.html`; the pages are in `templates`. `roster` reads
the teacher's class list and finds each learner in it, and `gradebook` writes it back with marks.
"""
