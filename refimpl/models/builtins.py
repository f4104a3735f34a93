"""exp, sin and the rest, for kernels that leave them to a driver."""

from collections.abc import Sequence

from refimpl import ops
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F32, Format, format_of
from refimpl.models.base import Setting, run_model
from refimpl.models.exact import Exact
from refimpl.models.libclc import Libclc

_EXACT, _LIBCLC = Exact(), Libclc()


def call_builtin(name: str, x: Array, setting: Setting) -> Array:
    """The op `name` of a float array of any shape, from the source that `setting` names.

    libclc has no 16-bit algorithms, so it computes those types in f32 and rounds once more.
    """
    op, fmt = ops.get_op(name), format_of(x)
    if setting.builtins == "exact":
        result = run_model(_EXACT, op, [x], Setting(setting.arithmetic))
        return setting.arithmetic._seen(op.name, [x], result)
    compute = F32 if fmt.size == 2 else fmt
    offered = [each for each, types in _LIBCLC.supported().items() if compute in types]
    if op.name not in offered:
        raise InputError(
            f"the libclc built-ins have no {fmt} {name}; they have {', '.join(offered)}. "
            "Use --builtins exact"
        )
    return run_model(_LIBCLC, op, [x], Setting(setting.arithmetic), compute)


def builtin_thresholds(name: str, fmt: Format) -> Sequence[float]:
    """Where libclc's version takes another path; the exact one has no paths."""
    return _LIBCLC.thresholds(ops.Call(ops.get_op(name), fmt))
