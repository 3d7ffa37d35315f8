"""`python -m benchmarks [NAME ...]` runs the benchmarks and prints their ratios."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from labkit.measure.sessions.machine import environment

modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
names = sys.argv[1:] or [name for name in modules if name not in ("__main__", "harness")]

print(", ".join(f"{key} {value}" for key, value in environment().items()), end="\n\n")
print("| What | Ours | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |")
for name in names:
    for row in import_module(f"benchmarks.{name}").measure():
        target = "" if row.at_most is None else f"{row.at_most:g}, {'met' if row.met else 'missed'}"
        sides = f"{row.ours:.3g} {row.unit} | {row.theirs:.3g} {row.unit}"
        print(f"| {row.what} | {sides} | {row.value:.3g} | {target} |", flush=True)
