"""One kernel of a PTX module, checked and made ready to run."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from refimpl.errors import InputError
from refimpl.frontends.entry_point import EntryPoint, Slot, choose_entry
from refimpl.frontends.ptx.addresses import address_uses
from refimpl.frontends.ptx.alignment import drop_needless_checks
from refimpl.frontends.ptx.builder import PtxBuilder
from refimpl.frontends.ptx.datatypes import type_named
from refimpl.frontends.ptx.lowering import PtxLowering
from refimpl.frontends.ptx.module import MOST_STATEMENTS, PtxFunction, PtxModule, Variable
from refimpl.frontends.ptx.registers import allow_for_padding, start_unset
from refimpl.frontends.ptx.spaces import Spaces, stores_to_tables
from refimpl.frontends.supplied import Supplied, parameter_key
from refimpl.ir import pipeline
from refimpl.ir.errors import Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U8, U64, Segment, Site
from refimpl.layout import times
from refimpl.nvidia import ptxas


def prepare(
    module: PtxModule,
    file: str,
    entry: str | None = None,
    *,
    pointers: Collection[int] | None = None,
    names: Sequence[str] = (),
) -> EntryPoint:
    """Everything that would be refused is refused here, before anything runs.

    `pointers` are the positions of the parameters that get buffers: by default, those that the code
    uses as addresses. `names` are the source's for the parameters, as far as they are known.
    """
    if not module.entries:
        raise InputError(f"{file} has no kernel: that is an .entry in PTX, or __global__ in CUDA")
    kernel = module.entries[choose_entry(file, entry, module.entries)]
    if pointers is None:
        pointers = [n for n, offset in address_uses(module, kernel) if not offset]
    slots = {n: _slot(each, is_pointer=n in pointers) for n, each in enumerate(kernel.parameters)}

    def make(supplied: Supplied) -> EntryPoint:
        lowering = PtxLowering(module, file, kernel)
        with lowering.placed(kernel.line, kernel.name):
            _lower(lowering, module, kernel, slots, dict(enumerate(names)), supplied)
        for store, table in stores_to_tables(lowering.build.code):
            raise lowering.refusal(Unsupported(f"a store to {table.name}"), store.site)
        return EntryPoint(
            name=kernel.name,
            slots=slots,
            code=lowering.build.code,
            remake=make,
            required_size=kernel.required_size,
        )

    return make(Supplied())


def _slot(parameter: Variable, *, is_pointer: bool) -> Slot:
    """PTX does not say what a buffer holds."""
    if parameter.shape or parameter.size > 8 or parameter.type.endswith("ref"):
        return Slot(False, None)
    if is_pointer and parameter.size == 8:
        return Slot(True, None)
    return Slot(False, type_named(parameter.type).dtype)


def _lower(
    lowering: PtxLowering,
    module: PtxModule,
    kernel: PtxFunction,
    slots: Mapping[int, Slot],
    names: Mapping[int, str],
    supplied: Supplied,
) -> None:
    build, frame = lowering.build, lowering.frame_for(kernel)
    build.site = start = Site(module.name, kernel.line, kernel.name)
    if module.address_size != 64:
        raise Unsupported(f"{module.address_size}-bit addresses")
    if module.inlined_size(kernel) > MOST_STATEMENTS:
        raise Unsupported(f"over {MOST_STATEMENTS:,} instructions, once calls are inlined")
    for position, parameter in enumerate(kernel.parameters):
        name = f"argument {names.get(position) or position + 1!r}"
        segment = _passed(lowering.spaces, name, position, slots[position], supplied)
        frame.addresses[parameter] = lowering.spaces.allocate("param", segment)
    _check_block_size(build, kernel)
    lowering.inline(frame)
    build.site = start
    start_unset(build.code)
    rewrite = ptxas.rewrite_for_debugging if "debug" in module.target else ptxas.rewrite
    pipeline.finish(build.code, fuses=True, rewrite=rewrite)
    drop_needless_checks(build.code)
    allow_for_padding(build.code)


def _passed(spaces: Spaces, name: str, position: int, slot: Slot, supplied: Supplied) -> Segment:
    """The memory of a parameter. A pointer's is constant, so that loading it folds."""
    if not slot.is_buffer:
        return Segment(name, key=parameter_key(position))
    key = parameter_key(position) if position in supplied.constants else position
    address = 0
    if position not in supplied.nulls:
        address = spaces.allocate("global", Segment(f"the buffer of {name}", key=key))
    return Segment(name, 8, np.array([address], U64).view(U8))


def _check_block_size(build: PtxBuilder, kernel: PtxFunction) -> None:
    """A driver would refuse the launch."""
    x, y, z = (
        Expr(build, build.emit(Opcode.QUERY, U64, name="local_size", component=axis))
        for axis in range(3)
    )
    if size := kernel.required_size:
        wording = f"is in a block whose size is not the {times(size)} that .reqntid demands"
        build.check(((x != size[0]) | (y != size[1]) | (z != size[2])).register, "launch", wording)
    elif size := kernel.largest_size:
        wording = f"is in a block of more than the {math.prod(size):,} threads that .maxntid allows"
        build.check((x * y * z > math.prod(size)).register, "launch", wording)
