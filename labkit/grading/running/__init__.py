"""Which exercises pass? Each version of the work is run and checked in a sandboxed process.

Start with `task`, which lists the stages. In the grader's process, `preload` prepares what all
tasks share, `scheduler` starts and limits their processes, and `grader_faults` tells our faults
from a learner's. In a task's process, `sandbox` restricts writing, `notebook_runner` runs cells,
`tamper_check` protects the checks, and `script_runner` runs scripts through `script_main`.
"""
