"""What was handed in, and by whom? No learner's code runs here.

`collect` is the entry point. `filetree` reads folders and archives into a tree, and `lab_work`
recognises the work on a lab in it. `owners` decides whose work that is, and asks `platforms` about
the names that Canvas, Moodle and Blackboard give. `support_files` finds the other files that the
work needs, and `filenames` decodes names and makes them safe.
"""
