"""Whose row in the teacher's class list does each mark go in?

`roster` reads the list, and `columns` tells from its cells where the names and the ids are.
`matching` finds each submission's owner, `by_platform` or `by_file_name`, and `spelling` has the
forms in which names are compared. `writing` writes the list back with the marks, and says which
work was not entered.
"""
