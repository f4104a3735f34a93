"""Asking the compiler about one kernel: its symbol, and the types that it takes.

A few lines after the user's put the answers into variables, which are then read from the PTX. They
also make the compiler instantiate a template.
"""

import re
from typing import NamedTuple

_QUESTION = """
#line 1 "--entry"
__device__ auto refimpl_kernel = {kernel};
template <class T, int size> struct refimpl_sized;
template <class T> struct refimpl_size {{ static const int of = sizeof(T); }};
template <class T> struct refimpl_size<T *> {{ static const int of = sizeof(T); }};
template <> struct refimpl_size<void *> {{ static const int of = 0; }};
template <> struct refimpl_size<const void *> {{ static const int of = 0; }};
template <class... T> __device__ constexpr const char *refimpl_spelt()
{{ return __PRETTY_FUNCTION__; }}
template <class... T> __device__ constexpr const char *refimpl_takes(void (*)(T...))
{{ return refimpl_spelt<refimpl_sized<T, refimpl_size<T>::of>...>(); }}
__device__ const char *refimpl_types = refimpl_takes((decltype(refimpl_kernel)) 0);
"""
_ANSWER = re.compile(rb"^.*\brefimpl_(kernel|types) = (?:generic\()?([\w$]+).*\n", re.MULTILINE)
_TYPE = re.compile(r"refimpl_sized<(.*?), (\d+)>(?=[,;] T = refimpl_sized<|\]$)")


class ParameterType(NamedTuple):
    spelling: str  # with no typedefs, as in `const __half *`
    size: int  # in bytes: its own, or that of what it points to


class Probed(NamedTuple):
    ptx: bytes  # without the variables
    symbol: str
    types: tuple[ParameterType, ...]


def question(kernel: str) -> str:
    """`kernel` is as C++ names it: `gelu`, `ops::gelu<float>`, or `gelu(const half *, half *)`."""
    overload = re.fullmatch(r"([^(]+)(\(.*\))\s*", kernel)
    address = f"static_cast<void (*){overload[2]}>(&{overload[1]})" if overload else f"&{kernel}"
    # A template's arguments are looked for in its own namespace too.
    inside = re.match(r"([\w:]+)::\w+\s*<", kernel)
    return (f"using namespace {inside[1]};" if inside else "") + _QUESTION.format(kernel=address)


def answer(ptx: bytes) -> Probed:
    values = dict(_ANSWER.findall(ptx))
    name = re.escape(values.get(b"types", b"?"))
    string = re.search(rb"^.* %b\[\d+\] = \{([\d, ]+)\};\r?\n" % name, ptx, re.MULTILINE)
    text = bytes(map(int, string[1].split(b","))).rstrip(b"\0") if string else b""
    types = (ParameterType(a, int(b)) for a, b in _TYPE.findall(text.decode(errors="replace")))
    ptx = _ANSWER.sub(b"", ptx.replace(string[0], b"") if string else ptx)
    return Probed(ptx, values.get(b"kernel", b"").decode(), tuple(types))
