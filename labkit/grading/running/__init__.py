"""Which exercises pass? Each version of the work is run and checked in a sandboxed process.

Start with `task`, which has the rule and lists the stages. In the grader's process, `preload`
prepares what all tasks share, `scheduler` starts and limits their processes, and `grader_faults`
tells our faults from a learner's. A task's process starts in `task_process`. There `sandbox`
restricts writing, `notebook_runner` runs cells, `given_code` tells the lesson's cells from the
learner's, `finish_hook` checks at each `finish()`, `tamper_check` protects the checks, and
`script_runner` runs scripts through `script_main`.
"""
