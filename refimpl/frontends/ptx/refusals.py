"""What an element-wise kernel has no need of, by the names under which it is refused."""

import re

from refimpl.ir.errors import Unsupported

SHARED_MEMORY = "shared memory is"
TEXTURES = "textures and surfaces are"
WARPS = "warp operations are"
_OPCODES = {
    "barriers are": "bar barrier mbarrier membar fence",
    "atomics are": "atom red multimem",
    WARPS: "shfl vote match redux activemask elect",
    "tensor operations are": "mma wmma wgmma ldmatrix stmatrix movmatrix tcgen05 tensormap",
    TEXTURES: "tex tld4 txq istypep suld sust sured suq",
    "asynchronous copies are": "cp",
    "clusters are": "mapa getctarank clusterlaunchcontrol",
    "stack allocations are": "alloca stacksave stackrestore",
}
_FAMILIES = {opcode: family for family, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_SPECIAL_REGISTER = re.compile(
    r"%(n?(warp|sm|cluster)id|gridid|envreg\d+|lanemask_\w+|clock\w*|globaltimer\w*|pm\d\w*|\w*smem_\w+"
    r"|cluster_\w+|is_explicit_cluster|current_graph_exec)"
)


class UnsupportedFamily(Unsupported):
    """One of a kind that the interpreter lacks altogether. `family` ends in its verb."""

    def __init__(self, what: str, family: str) -> None:
        super().__init__(what)
        self.family = family


def family_of(opcode: str, modifiers: tuple[str, ...]) -> str | None:
    is_shared = any(each.startswith("shared") for each in modifiers) and opcode != "isspacep"
    return _FAMILIES.get(opcode, SHARED_MEMORY if is_shared else None)


def is_special_register(name: str) -> bool:
    return bool(_SPECIAL_REGISTER.fullmatch(name))
