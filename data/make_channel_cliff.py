"""Record lab 3's measurements, for CPUs that have no NCHWc layout.

Run `python data/make_channel_cliff.py` on a quiet x86-64 machine. It takes about a minute.
"""

import json
import sys
from pathlib import Path

from labkit.labs.lab03_the_channel_cliff.figures.evidence import RECORDING, record

from labkit import files
from labkit.measure.sessions.machine import block_size

SECONDS = 6  # for each race of two; the sweep gets three times as long

if block_size() is None:
    sys.exit("This CPU has no NCHWc layout, so there is no cliff to record; use an x86-64 one.")

script = Path(__file__)
exact = json.dumps(record(SECONDS, f"data/{script.name}"))
rounded = json.loads(exact, parse_float=lambda digits: float(f"{float(digits):.4g}"))
files.write(script.with_name(RECORDING), json.dumps(rounded, indent=1) + "\n")
for name, result in rounded["results"].items():
    if "ratio" in result:
        print("{}: {} ({} to {})".format(name, *result["ratio"]))
