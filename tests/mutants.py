"""Make one edit at a time to a lab's solutions, and list the edits that their checks let by.

    python -m tests.mutants 02_your_own_model [EXERCISE ...] [--seeds 2] [--killed]

Each survivor is either another right answer or a gap in its check. With `--killed`, what the check
said of every other mutant is listed too, so that its cause can be read against the edit.
"""

import argparse
import ast
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module

from labkit import labs
from labkit.course import sources
from labkit.course.exercise import attempt
from labkit.worker import Stopped, Worker
from tests.support import ROOT, answers, run_cell

OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.BitOr: ast.BitAnd,
    ast.BitAnd: ast.BitOr,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
}
OPPOSITES = {"max": "min", "min": "max", "any": "all", "all": "any", "ones": "zeros", "sum": "mean"}


@dataclass(frozen=True)
class Mutant:
    edit: str
    code: str  # the whole cell
    assigns: tuple[str, ...] = ()  # the names that the solution's cell assigns at its top level


def mutants(cell):
    """Every distinct single edit between the solution markers of one cell."""
    tree = ast.parse(cell)
    spans = [
        range(cell.count("\n", 0, found.start()) + 1, cell.count("\n", 0, found.end()) + 2)
        for found in sources.ANSWER.finditer(cell)
    ]
    lines, seen = cell.splitlines(), {ast.unparse(tree)}
    targets = (t for line in tree.body if isinstance(line, ast.Assign) for t in line.targets)
    assigns = tuple(target.id for target in targets if isinstance(target, ast.Name))
    for statement in tree.body:
        for node in ast.walk(statement):
            if not any(getattr(node, "lineno", 0) in span for span in spans):
                continue
            for new in _edits(node, statement):
                code = ast.unparse(deepcopy(tree, {id(node): new}))  # the memo swaps the node
                if code not in seen:
                    seen.add(code)
                    old, now = (ast.unparse(each).split("\n")[0][:60] for each in (node, new))
                    edit = f"{old} -> {now}    in: {lines[node.lineno - 1].strip()}"
                    yield Mutant(edit, code, assigns)


def _edits(node, scope):
    """What might stand in the place of `node`."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if name in OPPOSITES:
            yield ast.Name(OPPOSITES[name])
        case ast.Name(id=name, ctx=ast.Load()):
            yield from map(ast.Name, _neighbour(name, _variables(scope, node.lineno)))
        case ast.Attribute(attr=name) if name in OPPOSITES:
            yield ast.Attribute(node.value, OPPOSITES[name])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=float(value)):
            yield ast.Constant(value * 2 or 1.0)
        case ast.Constant(value=str(value)) if value in (words := _words(scope)):
            yield from map(ast.Constant, _neighbour(value, words))
        case ast.BinOp():
            yield from (node.left, node.right)
            yield from (ast.BinOp(node.left, op, node.right) for op in _swapped(node.op))
        case ast.BoolOp():
            yield from node.values
            yield from (ast.BoolOp(op, node.values) for op in _swapped(node.op))
        case ast.Compare(ops=[first, *rest]):
            yield from (
                ast.Compare(node.left, [op, *rest], node.comparators) for op in _swapped(first)
            )
        case ast.UnaryOp():
            yield node.operand
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.Call():
            if len(node.args) == 1 and not isinstance(node.args[0], ast.Starred):
                yield node.args[0]
            if not node.args and not node.keywords:
                yield node.func
            for keyword in node.keywords:
                yield ast.Call(node.func, node.args, [k for k in node.keywords if k is not keyword])
        case ast.stmt():
            yield ast.Pass()


def _swapped(operator):
    return [OPERATORS[type(operator)]()] if type(operator) in OPERATORS else []


def _variables(scope, line):
    """The arguments, and the names that are bound by this line."""
    found = [n for n in ast.walk(scope) if getattr(n, "lineno", line + 1) <= line]
    arguments = [n.arg for n in found if isinstance(n, ast.arg)]
    bound = [n.id for n in found if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return list(dict.fromkeys(arguments + bound))


def _words(scope):
    """The strings that are names or keys, and not prose."""
    found = (n.value for n in ast.walk(scope) if isinstance(n, ast.Constant))
    return list(dict.fromkeys(text for text in found if isinstance(text, str) and " " not in text))


def _neighbour(item, items):
    return [items[items.index(item) - 1]] if item in items else []


def answer_cells(lab, exercise):
    cells = sources.read(ROOT / "notebooks" / "solutions" / f"{lab}.ipynb")["cells"]
    return [sources.source_of(c) for c in cells if c["id"].startswith(f"{exercise}-answer")]


@cache
def _solved(lab):
    namespace = answers(lab)
    return namespace, dict(namespace)


def judge(lab, exercise, mutant, seeds, seconds):
    """Whether it passes, and what the check says at the first seed that fails, or the last."""
    namespace, solved = _solved(lab)
    namespace.clear()  # the solution's functions must go on reading this very dict
    namespace.update(solved)
    hasty = replace(labs.find(lab).exercise(exercise), seconds=seconds)
    for name in mutant.assigns:  # or a dropped assignment would keep the solution's value
        namespace.pop(name, None)
    try:
        run_cell(mutant.code, namespace)
    except Exception as error:
        return False, f"The cell raises {error!r}"
    for seed in range(seeds):
        if not (result := attempt(hasty, namespace, seed)):
            break
    return bool(result), repr(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lab", choices=labs.names())
    parser.add_argument("exercises", nargs="*")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=20, help="for one check")
    parser.add_argument("--killed", action="store_true")
    args = parser.parse_intermixed_args()

    def said(exercise, mutant):
        limit = 60 + args.seeds * args.seconds
        job = judge, args.lab, exercise, mutant, args.seeds, args.seconds
        found = worker.call(*job, seconds=limit)
        return (False, found.cause) if isinstance(found, Stopped) else found

    with Worker() as worker:
        for exercise in args.exercises or [each.name for each in labs.find(args.lab).exercises]:
            passed, usual = said(exercise, Mutant("none", ""))
            if not passed:
                raise SystemExit(f"The solution of {exercise} does not pass. {usual}")
            made = [mutant for cell in answer_cells(args.lab, exercise) for mutant in mutants(cell)]
            survivors = 0
            for mutant in made:
                passed, words = said(exercise, mutant)
                if passed:
                    survivors += 1
                    remark = "" if words == usual else f"\n  {words}"
                    print(f"SURVIVED {exercise}: {mutant.edit}{remark}", flush=True)
                elif args.killed:
                    print(f"killed {exercise}: {mutant.edit}\n  {words}", flush=True)
            print(f"== {exercise}: {len(made)} mutants, {survivors} survived", flush=True)


if __name__ == "__main__":
    import_module("tests.mutants").main()  # a worker cannot import `__main__`
