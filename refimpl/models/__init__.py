"""Real implementations, bit for bit."""

from collections.abc import Callable, Sequence

from refimpl import ops
from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import Format
from refimpl.models.acl.cl import AclCl
from refimpl.models.acl.neon import OP_NUMBERS, AclNeon, AclNeon2024
from refimpl.models.base import Model, Setting, Span, run_block, run_model
from refimpl.models.exact import Exact
from refimpl.models.function import FunctionModel
from refimpl.models.libclc.model import Libclc
from refimpl.models.ncnn import OP_TYPES, Ncnn
from refimpl.models.nnacl import UPSTREAM_NAMES, Nnacl
from refimpl.models.nvidia import Nvidia
from refimpl.ops import Op

__all__ = [
    "MODELS",
    "Model",
    "Setting",
    "Span",
    "get_model",
    "resolve_op",
    "run_block",
    "run_model",
]

MODELS: dict[str, Model] = {
    model.name: model
    for model in (Exact(), Libclc(), Ncnn(), AclNeon(), AclNeon2024(), AclCl(), Nnacl(), Nvidia())
}


def get_model(model: str | Model | Callable[..., Array]) -> Model:
    """A model by name, or a function such as `f(fp, x)` standing as one."""
    if isinstance(model, Model):
        return model
    if callable(model):
        return FunctionModel(model)
    if isinstance(model, str) and model in MODELS:
        return MODELS[model]
    raise unknown("model", model, MODELS)


def resolve_op(name: str | int, model: Model | None = None) -> tuple[Op, Format | None]:
    """The op that a name stands for, and the type if the name implies one.

    Besides refimpl's names: upstream's in capitals, nnacl's functions, and op numbers, which are
    ACL's with an ACL model and otherwise ncnn's.
    """
    text = str(name)
    if text in UPSTREAM_NAMES:
        own_name, fmt = UPSTREAM_NAMES[text]
        return ops.get_op(own_name), fmt
    is_acl = isinstance(model, AclNeon | AclCl)
    if text.isascii() and text.removeprefix("-").isdigit():
        return _numbered(text, *(("ACL", OP_NUMBERS) if is_acl else ("ncnn", OP_TYPES))), None
    if text in ("round", "ROUND"):
        if not (is_acl or isinstance(model, Ncnn)):
            raise InputError(f"{text!r} does not say where ties go; use round_even or round_away")
        return ops.get_op("round_even"), None
    if text.startswith("Element") and text.isidentifier():
        raise unknown("nnacl function", text, UPSTREAM_NAMES)
    return ops.get_op(text.lower() if text.isupper() and text.lower() in ops.OPS else text), None


def _numbered(number: str, project: str, names: Sequence[str]) -> Op:
    by_number = {str(index): name for index, name in enumerate(names)}
    if number not in by_number:
        listing = ", ".join(f"{index} {name}" for index, name in by_number.items())
        raise InputError(f"{project} has no op number {number}; it has {listing}")
    return ops.get_op(by_number[number])
