"""A formula's tree as an op, with the facts that follow from it."""

import copyreg
from functools import lru_cache
from typing import Any

from refimpl.formats import NUMBERS, U8
from refimpl.ops.call import specialised
from refimpl.ops.formulas.evaluation import MARGIN, Evaluator
from refimpl.ops.formulas.lowering import lower
from refimpl.ops.formulas.tree import FormulaOp, Step, Tree, is_test, walk
from refimpl.ops.parameters import Parameter, Usage

Focus = tuple[tuple[float, float], ...]


@lru_cache(maxsize=256)
def formula_op(tree: Tree, name: str, focus: Focus, thresholds: tuple[float, ...], /) -> FormulaOp:
    """With a name, it is the user's op. Equal arguments give one object, so calls compare equal."""
    called = [each.op for each in walk(tree.root) if isinstance(each, Step) and each.op]
    is_boolean = is_test(tree.root)

    def specialise(usage: Usage) -> dict[str, Any]:
        evaluator = Evaluator(lower(tree, usage)[tree.root])
        return {
            "truth": evaluator.truth,
            "estimate": evaluator.holds if is_boolean else evaluator.values,
            "precise": None if is_boolean else evaluator.precise,
        }

    return FormulaOp(
        name=name or tree.name,
        summary=tree.name if name else "a formula",
        formula=tree.text,
        tree=tree,
        made_from=(tree, name, focus, thresholds),
        operands=tree.operands,
        types=NUMBERS,
        params=tuple(map(Parameter, tree.params)),
        specialise=specialise,
        result=U8 if is_boolean else None,
        is_boolean=is_boolean,
        is_users=bool(name) or any(op.is_users for op in called),
        margin=MARGIN,
    )


def _reduced(op: FormulaOp) -> tuple[Any, tuple[Any, ...]]:
    return (specialised, op.origin) if op.origin else (formula_op, op.made_from)


copyreg.pickle(FormulaOp, _reduced)
