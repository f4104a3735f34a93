"""The fast path for sweeps, against the plain one."""

from contextlib import closing

import numpy as np
import pytest

from devices import OPENCL, VULKAN, get_device, need_device, validated
from refimpl.errors import InputError
from refimpl.formats import F16, F32
from refimpl.harness import Job, open_device
from refimpl.harness.interfaces import get_interface
from refimpl.harness.worker.feeding import POISON
from refimpl.layout import Layout
from refimpl.ops import Call, get_op

NEG = get_op("neg")
COUNT = 70001
# Across the wrap, and across the inputs whose results look like the poison.
STARTS = [0x3F800000, 0xFFFFFF00, POISON - 5, (POISON | 1 << 31) - COUNT + 1, 0]
HIT = 0x3F800123
KERNELS = {
    "opencl": (
        "k.cl",
        """__kernel void k(__global uint *x, __global uint *y, int n)
        { int i = get_global_id(0); %s }""",
    ),
    "vulkan": (
        "k.comp",
        """#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer I { uint x[]; };
        layout(binding = 1) buffer O { uint y[]; };
        layout(push_constant) uniform P { uint n; };
        void main() { uint i = gl_GlobalInvocationID.x; %s }""",
    ),
}
FLIP = "y[i] = x[i] ^ 0x80000000u;"


@pytest.fixture(
    scope="module", params=[(d, f) for d in (OPENCL, VULKAN) for f in ("host", "device")], ids=str
)
def device(request):
    name, feed = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFIMPL_FEED", feed)
        opened = open_device(need_device(name))
    with closing(opened):
        yield opened


def build(device, write, body):
    name, source = KERNELS[device.info.api]
    return closing(device.build(Job(call=Call(NEG, F32), kernel=write(name, source % body))))


def flipped(start):
    return (np.arange(start, start + COUNT) ^ 1 << 31).astype(np.uint32)


def test_held_chunks_stay_and_need_no_second_run(device, write):
    with build(device, write, FLIP) as program:
        program.run = None
        chunks = []
        for chunk in program.stream(iter(STARTS), COUNT, hold=2):
            chunks.append(chunk)
            for held in chunks[-2:]:
                assert np.array_equal(held.outcome.output.view(np.uint32), flipped(held.start))
            assert (chunk.outcome.unwritten, chunk.outcome.faults) == (None, ())
            if chunk.path:
                elsewhere = np.memmap(chunk.path, np.uint32, "r", chunk.offset, COUNT)
                assert np.array_equal(elsewhere, flipped(chunk.start))
    assert [chunk.start for chunk in chunks] == STARTS


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        (f"if (x[i] != {HIT}u) {FLIP}", []),
        (f"{FLIP} if (x[i] == {HIT}u) y[n] = 0u;", ["wrote-outside"]),
        (f"{FLIP} if (x[i] == {HIT}u) x[i] = 0u;", ["input-modified"]),
    ],
    ids=["unwritten", "outside", "input"],
)
def test_damage_from_one_input_is_found(device, write, body, kinds):
    with build(device, write, body) as program:
        # By the third chunk, its slot holds an earlier one's results.
        outcomes = [chunk.outcome for chunk in program.stream([0, 5, 0x3F800000, 9], 999)]
    damaged = outcomes.pop(2)
    assert all(each.unwritten is None and not each.faults for each in outcomes)
    assert [fault.kind for fault in damaged.faults] == kinds
    if not kinds:
        assert np.flatnonzero(damaged.unwritten).tolist() == [0x123]


@pytest.mark.parametrize("stray", ["", "if (i == 0) y[n] = x[n] & 0x7fffffffu;"])
def test_a_kernel_streams_in_place(device, write, stray):
    """The stray write is of abs, which would leave a NaN in the guard band as it was."""
    with build(device, write, f"if (i != 7) {FLIP} {stray}") as program:
        program.run = program.run if stray else None
        for chunk in program.stream(STARTS[:3], 999, in_place=True):
            wanted = flipped(chunk.start)[:999]
            wanted[7] ^= 1 << 31
            assert np.array_equal(chunk.outcome.output.view(np.uint32), wanted)
            assert [each.kind for each in chunk.outcome.faults] == ["wrote-outside"] * bool(stray)


def test_the_last_output_is_missed_among_numbers_or_nans(device, write):
    with build(device, write, f"if ((x[i] & 0xfffffu) != {COUNT - 1}u) {FLIP}") as program:
        for chunk in program.stream([0x3F800000, 0xFFC00000], COUNT):
            assert np.flatnonzero(chunk.outcome.unwritten).tolist() == [COUNT - 1]


@pytest.mark.parametrize("place", [0, 1, COUNT // 2, COUNT - 1])
def test_one_output_that_stands_out_from_equal_ones_is_kept(device, write, place):
    odd = 0x3F800000 + place
    body = f"if (x[i] != {odd}u) y[i] = x[i] == {odd + COUNT}u ? 8u : 7u;"
    with build(device, write, body) as program:
        starts = [0x3F800000 + COUNT * k for k in range(3)]
        missed, other, even = (chunk.outcome for chunk in program.stream(starts, COUNT, hold=3))
        assert np.flatnonzero(missed.unwritten).tolist() == [place]
        assert np.flatnonzero(other.output.view(np.uint32) != 7).tolist() == [place]
        assert np.array_equal(even.output.view(np.uint32), np.full(COUNT, 7))
        assert other.unwritten is even.unwritten is None


def test_a_later_stream_sees_nothing_of_an_earlier_one(device, write):
    with build(device, write, f"if (x[i] != {HIT}u) {FLIP}") as program:
        next(program.stream([0, 5, 9], 999))  # left with a launch under way
        (chunk,) = program.stream([0x3F800000], 999)
        assert np.flatnonzero(chunk.outcome.unwritten).tolist() == [0x123]
        (chunk,) = program.stream([7], 1000)
        assert np.array_equal(chunk.outcome.output.view(np.uint32), flipped(7)[:1000])


def test_own_kernel_streams_what_it_runs_and_survives_being_left(device):
    with closing(device.build(Job(call=Call(get_op("square"), F32), width=3))) as program:
        with closing(program.stream(STARTS, COUNT)) as chunks:
            streamed = next(chunks).outcome.output.copy()
        x = F32.from_bits(np.arange(STARTS[0], STARTS[0] + COUNT))
        assert np.array_equal(program.run([x], Layout([COUNT])).output, streamed)


def test_other_types_stream_too_but_not_two_inputs():
    job = Job(call=Call(NEG, F16, F32))
    with closing(get_device(VULKAN).build(job)) as program:
        (chunk,) = program.stream([0x3C00], 3)
    assert chunk.outcome.output.view(np.uint16).tolist() == [0xBC00, 0xBC01, 0xBC02]
    job = Job(call=Call(get_op("less"), F32))
    with closing(get_device(VULKAN).build(job)) as program, pytest.raises(InputError, match="two"):
        next(program.stream([0], 3))


@pytest.mark.parametrize("feed", ["host", "device"])
def test_vulkan_is_clean_under_the_validation_layer(monkeypatch, capsys, write, feed):
    monkeypatch.setenv("REFIMPL_FEED", feed)
    blob = write(
        "blob.comp",
        """#version 450
        layout(local_size_x_id = 233) in;
        layout(binding = 0) buffer B { float x[]; };
        void main() { if (gl_GlobalInvocationID.x < x.length()) x[0] = 0; }""",
    )
    with validated(monkeypatch, capsys) as device:
        for job in [
            Job(call=Call(get_op("gelu"), F16), width=3),
            Job(call=Call(get_op("less"), F32)),
            Job(call=Call(NEG, F32), kernel=blob, interface=get_interface("ncnn")),
        ]:
            # Left open: closing the device must free it, or the layer reports a leak.
            program = device.build(job)
            program.run([np.ones(5, job.storage.dtype)] * job.op.arity, Layout([5]))
        with build(device, write, FLIP) as program:
            assert len(list(program.stream(STARTS, COUNT))) == len(STARTS)
