"""What is worked out once for an op, and used for every strip of a sweep."""

from functools import lru_cache

from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.lowering import term_of
from refimpl.ops.formulas.terms import Term
from refimpl.ops.op import Op

evaluator_of = lru_cache(maxsize=256)(Evaluator)


@lru_cache(maxsize=64)
def form_of(op: Op) -> Term | None:
    return term_of(op) if op.arity == 1 and not op.is_conversion else None
