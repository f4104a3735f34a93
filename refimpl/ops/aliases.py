"""What NumPy, PyTorch, JAX and ONNX call the catalogue's ops."""

from refimpl.errors import InputError
from refimpl.ops.catalogue import CATALOGUE, OPS

_OTHER_NAMES = {
    "abs": "absolute fabs Abs",
    "neg": "negative Neg",
    "copy": "clone identity positive Identity",
    "sign": "sgn Sign",
    "trunc": "fix",
    "round_even": "rint Round",
    "asin": "arcsin Asin",
    "acos": "arccos Acos",
    "atan": "arctan Atan",
    "atan2": "arctan2",
    "asinh": "arcsinh Asinh",
    "acosh": "arccosh Acosh",
    "atanh": "arctanh Atanh",
    "sigmoid": "expit logistic Sigmoid",
    "silu": "swish Swish SiLU",
    "gelu_quick": "quick_gelu QuickGelu",
    "gelu_tanh": "FastGelu",
    "softsign": "soft_sign Softsign",
    "relu": "Relu ReLU",
    "leaky_relu": "LeakyRelu LeakyReLU",
    "hardsigmoid": "hard_sigmoid Hardsigmoid",
    "hardswish": "hard_swish hard_silu HardSwish Hardswish",
    "clamp": "clip Clip",
    "sub": "subtract Sub",
    "mul": "multiply Mul",
    "div": "divide true_divide Div",
    "pow": "power Pow",
    "floor_mod": "mod remainder",
    "minimum": "Min",
    "maximum": "Max",
    "equal": "eq Equal",
    "not_equal": "ne",
    "less": "lt Less",
    "less_equal": "le LessOrEqual",
    "greater": "gt Greater",
    "greater_equal": "ge GreaterOrEqual",
    "quantize": "QuantizeLinear",
    "dequantize": "DequantizeLinear",
}
_CAPITALISED = (
    *("Floor", "Ceil", "Sqrt", "Reciprocal", "Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh"),
    *("Tanh", "Erf", "Softplus", "Gelu", "Mish", "Elu", "Selu", "Add"),
)
ALIASES = {
    **{alias: name for name, aliases in _OTHER_NAMES.items() for alias in aliases.split()},
    **{alias: alias.lower() for alias in _CAPITALISED},
}
# ONNX's names that look like one of ours, but by default mean something else.
_FALSE_FRIENDS = {
    "HardSigmoid": "has the slope 0.2 by default. Use the formula 'clamp(0.2 * x + 0.5, 0, 1)', "
    "or hardsigmoid for the slope 1/6",
    "Mod": "is one of two functions. Use fmod or floor_mod",
    "Cast": "saturates to fp8 and truncates to integers. Use cast, with --param saturate=true or "
    "--param rounding=rtz for those",
}
# The libraries' ops that are one of ours with some parameters.
_CLAMPS = {"hardtanh": (-1, 1), "hard_tanh": (-1, 1), "relu6": (0, 6)}


def own_name(name: str) -> str:
    """The catalogue's name for a library's op. Any other name, and a user's op's, is kept."""
    if name in _FALSE_FRIENDS:
        raise InputError(f"ONNX's {name} {_FALSE_FRIENDS[name]}")
    if name not in OPS and (ends := _CLAMPS.get(name.lower())):
        raise InputError(f"there is no op {name}; use the formula 'clamp(x, {ends[0]}, {ends[1]})'")
    if name in OPS or name not in ALIASES:
        return name
    if OPS[own := ALIASES[name]] is not CATALOGUE[own]:
        raise InputError(f"{name} means the built-in {own}, which your own {own} has replaced")
    return own
