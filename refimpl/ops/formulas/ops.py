"""A formula's tree as an op, with the facts that follow from it."""

import copyreg
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from refimpl.formats import NUMBERS, U8, Format
from refimpl.ops.call import specialised
from refimpl.ops.formulas import outline
from refimpl.ops.formulas.crossings import hard_rows
from refimpl.ops.formulas.evaluation import MARGIN, Evaluator
from refimpl.ops.formulas.lowering import lower
from refimpl.ops.formulas.outline import Focus
from refimpl.ops.formulas.tree import FormulaOp, Step, Tree, is_test, is_whole, walk
from refimpl.ops.op import each_in_turn
from refimpl.ops.parameters import Parameter, Usage


@lru_cache(maxsize=256)
def formula_op(tree: Tree, name: str, focus: Focus, thresholds: tuple[float, ...], /) -> FormulaOp:
    """With a name, it is the user's op. Equal arguments give one object, so calls compare equal."""
    called = [each.op for each in walk(tree.root) if isinstance(each, Step) and each.op]
    is_boolean = is_test(tree.root)

    return FormulaOp(
        name=name or tree.name,
        summary=tree.name if name else "a formula",
        formula=tree.text,
        tree=tree,
        made_from=(tree, name, focus, thresholds),
        operands=tree.operands,
        types=NUMBERS,
        params=tuple(
            Parameter(name, advice=advice)
            for name, advice in zip(tree.params, tree.advice, strict=True)
        ),
        specialise=partial(_facts, tree, focus, thresholds),
        result=U8 if is_boolean else None,
        is_boolean=is_boolean,
        is_users=bool(name) or any(op.is_users for op in called),
        margin=MARGIN,
    )


@np.errstate(all="ignore")
def _facts(tree: Tree, focus: Focus, given: tuple[float, ...], usage: Usage) -> dict[str, Any]:
    terms, arity = lower(tree, usage), len(tree.operands)
    root, is_boolean = terms[tree.root], is_test(tree.root)
    evaluator = Evaluator(root)
    is_exact = is_boolean or outline.is_exact(root, usage.output) or _stays_whole(tree, usage)

    @cache
    @np.errstate(all="ignore")
    def hard_inputs(fmt: Format) -> list[tuple[float, ...]]:
        return [*each_in_turn(given, arity, fmt), *hard_rows(tree, terms, usage.output, fmt)]

    def thresholds(fmt: Format) -> list[float]:
        return [x for (x,) in hard_inputs(fmt)]

    return {
        "truth": evaluator.truth,
        "estimate": evaluator.holds if is_boolean else evaluator.values,
        "first_look": evaluator.first_look,
        "precise": None if is_exact else evaluator.precise,
        "range": (0.0, 1.0) if is_boolean else outline.value_range(root),
        "turning_points": None if is_boolean or arity > 1 else outline.turning_points(root),
        "focus": focus or outline.focus(tree, terms),
        **({"thresholds": thresholds} if arity == 1 else {"hard_inputs": hard_inputs}),
    }


def _stays_whole(tree: Tree, usage: Usage) -> bool:
    """Whether an integer output needs no rounding."""
    names = [name for name, value in usage.params if float(value).is_integer()]
    names += () if usage.storage.is_float else tree.operands
    return not usage.output.is_float and is_whole(tree.root, names)


def _reduced(op: FormulaOp) -> tuple[Any, tuple[Any, ...]]:
    return (specialised, op.origin) if op.origin else (formula_op, op.made_from)


copyreg.pickle(FormulaOp, _reduced)
