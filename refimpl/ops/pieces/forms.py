"""What is worked out once for an op, and used for every strip of a sweep."""

from functools import lru_cache

from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.lowering import term_of

form_of = lru_cache(maxsize=64)(term_of)
evaluator_of = lru_cache(maxsize=256)(Evaluator)
