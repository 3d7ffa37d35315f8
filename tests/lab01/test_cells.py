"""Which statements some names depend on. Each case runs what was chosen."""

from contextlib import suppress

import pytest
from labkit.labs.lab01_six_nodes_to_two.handin.cells import join_statements, required_statements
from labkit.labs.lab01_six_nodes_to_two.handin.scripts import drafts, is_implemented

BOOM = "raise SystemExit('an unrelated cell ran')"

CASES = {
    "last definition": ["def f(): return 0", BOOM, "def f(): return 1"],
    "helpers and constants": ["import math", "K = 1.5", "def g(): return K", "def f(): return math.floor(g())"],
    "helper redefined below": ["def g(): return 0", "def f(): return g()", "def g(): return 1"],
    "a reused variable": ["n = 3\nA = n", "n = 2\nB = n", "def f(): return A - B"],
    "wrapping the old one": ["K = 2\ndef f(): return K", "old = f\ndef f(): return old() - 1"],
    "augmented": ["n = 0", "n += 1", "def f(): return n"],
    "item": ["T = {}", "def g(): return 1", "T['x'] = g", "def f(): return T['x']()"],
    "emptied again": ["T = []\nT.append(0)", "T = []\nT.append(0)", "def f(): return len(T)"],
    "loop": ["T = {}", "for k in 'a':\n    T[k] = 1", "def f(): return T['a']"],
    "decorator": ["T = {}\ndef register(g):\n    T[g.__name__] = g\n    return g", "K = 1", "@register\ndef a(): return K", "def f(): return T['a']()"],
    "decorator with a name": ["T = {}\ndef on(k):\n    def add(g):\n        T[k] = g\n        return g\n    return add", "@on('a')\ndef _(): return 1", "def f(): return T['a']()"],
    "decorated twice": ["T = []", "@T.append\ndef a(): return 0", "@T.append\ndef a(): return 1", "def f(): return T[-1]()"],
    "procedure": ["T = []\ndef fill(t): t.append(1)", "fill(T)", "def f(): return T[0]"],
    "global": ["n = 0\ndef setup():\n    global n\n    n = 1", "setup()", "def f(): return n"],
    "a cache is no reason": ["C = {}\ndef f(k=1):\n    C[k] = 1 / k\n    return C[k]", "f(0)"],
    "argparse": ["import argparse\np = argparse.ArgumentParser()\ns = p.add_subparsers()\nc = s.add_parser('a')\nc.add_argument('n', type=int)\nc = s.add_parser('b')", "p.parse_args(['no'])", "def f(): return p.parse_args(['a', '1']).n"],
    "reordered": ["T = {'a': g}\nT['b'] = K", "def f(): return T['a']() * T['b']", "def g(): return floor(K)", "K = 1", "from math import floor"],
    "change above its table": ["T['a'] = 1", "T = {}", "def f(): return T['a']"],
    "star import": ["from math import *", "def f(): return floor(1.5)"],
    "dotted imports": ["import xml.dom.minidom", "import xml.sax", "def f(): return int(bool(xml.dom.minidom and xml.sax))"],
    "one of two imports": ["import math, no_such_module", "def f(): return math.floor(1)"],
    "module calls stay out": ["import operator", "operator.add(1, 'a')", "def f(): return operator.abs(1)"],
    "locals hide globals": ["x = 1 / 0\nn = 1 / 0", "def f(x=1): return [n for n in [x]][0]"],
    "class": ["K = 1", "class A:\n    K = 0\n    def get(self): return K", "def f(): return A().get()"],
    "fallback": ["n = 1", "if False:\n    n = 0", "def f(): return n"],
    "by text": ["def g(): return 1", "def f(): return globals()['g']()"],
    "magics": ["%matplotlib inline\n!ls\nx = !ls\nlen?\n%time K = (7\n % 6)", "%%bash\nK=0", "%%time\ndef f():\n    %pwd\n    return K"],
    "syntax error": ["def f(): return 1", "def f(: return 0", "\0"],
    "semicolons": ["a = 1; 1 / 0; b = a", "def f(): return b"],
    "future": ["K = 1", "from __future__ import annotations\ndef f() -> Missing: return K"],
    "named tuple": ["from typing import NamedTuple", "import decimal", "class P(NamedTuple):\n    a: decimal.Decimal", "def f(): return P(1).a"],
    "alias": ["T = {'a': []}", "inner = T['a']", "for n in [1]:\n    inner.append(n)", "def f(): return T['a'][0]"],
    "set in a loop": ["from types import SimpleNamespace", "T = {1: SimpleNamespace()}", "for k, v in T.items():\n    v.n = k\n    print(k)", "def f(): return T[1].n"],
    "any method": ["from collections import deque", "T = deque([0, 1])", "T.rotate()", "T.index(7)", "def f(): return T[0]"],
    "main guard": ["if __name__ != '':\n    K = 1", "def f(): return K"],
    "CRLF and indented": ["  K = 1\r\n  def f():\r\n      return K\r\n"],
}  # fmt: skip


@pytest.mark.parametrize("cells", CASES.values(), ids=CASES)
def test_one_of_the_drafts_runs_alone_and_in_silence(cells, capsys):
    """The hand-in tries them in the same way."""
    outcomes = []
    for draft in drafts("optlevel.py", [BOOM, *cells, BOOM], ["f"]):
        assert BOOM not in draft
        namespace = {"__name__": "script"}
        with suppress(Exception, SystemExit):
            exec(draft, namespace)
            outcomes.append((namespace["f"](), capsys.readouterr().out))
        capsys.readouterr()
    assert (1, "") in outcomes


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("raise NotImplementedError", False),
        ("def g(): return 1\n    raise NotImplementedError()", False),
        ("return 1\n    raise NotImplementedError", True),
        ("with a:\n        return 1\n    raise NotImplementedError", True),
    ],
)
def test_a_leftover_raise_below_a_return_is_no_starter(body, expected):
    assert is_implemented([f"def f():\n    {body}"], "f") == expected


def test_comments_stay_with_their_statement_and_the_rest_is_left_out():
    cells = [
        "import os\nimport labkit\nlab = labkit.start('x')",
        "# why\nK = 1  # beside\n\n# other\nJ = 2\n\n\ndef f():\n    return os, K\n    # below",
        "lab.check('f')\nprint(f())",
        "import os",
    ]
    assert join_statements(required_statements(cells, ["f"])) == (
        "import os\n\n# why\nK = 1  # beside\n\n\ndef f():\n    return os, K\n    # below\n"
    )
    assert required_statements(cells, ["nothing"]) == []
