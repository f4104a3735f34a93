"""The cuda device, on a stand-in for NVIDIA's driver, and on a GPU wherever there is one."""

from contextlib import closing

import numpy as np
import pytest

import refimpl
from commandline import cli
from cuda_stand_in import build_library, installed
from devices import get_gpu
from refimpl.errors import DeviceError, InputError
from refimpl.formats import F32
from refimpl.harness import Job, list_devices, open_device
from refimpl.harness.interfaces import get_interface
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.feeding import POISON
from refimpl.layout import Layout
from refimpl.ops import Call, get_op
from refimpl.toolchain import Flags
from support import assert_same_bits, need_module, need_programs

NEG = Call(get_op("neg"), F32)
X = np.arange(1, 1000, dtype=np.float32)
KERNEL = """__global__ void k(float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    %s
}"""
FLIP = "y[i] = __uint_as_float(__float_as_uint(x[i]) ^ 0x80000000u);"
PTX = """.version %s
.target %s
.address_size 64
// négatif
.visible .entry k(.param .u64 x, .param .u64 y) {
    .reg .b32 %%r<4>; .reg .b64 %%rd<3>;
    mov.u32 %%r0, %%ctaid.x; mov.u32 %%r1, %%ntid.x; mov.u32 %%r2, %%tid.x;
    mad.lo.u32 %%r0, %%r0, %%r1, %%r2; mul.wide.u32 %%rd0, %%r0, 4;
    ld.param.u64 %%rd1, [x]; add.u64 %%rd1, %%rd1, %%rd0; ld.b32 %%r3, [%%rd1];
    xor.b32 %%r3, %%r3, 0x80000000;
    ld.param.u64 %%rd2, [y]; add.u64 %%rd2, %%rd2, %%rd0; st.b32 [%%rd2], %%r3;
    ret;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need_module("cuda.bindings")
    need_programs("cc")
    return build_library(tmp_path_factory.mktemp("libcuda"))


@pytest.fixture(scope="class", params=["stand-in", "gpu"])
def device(request, library):
    if request.param == "gpu":
        yield get_gpu()
        return
    with installed(library), closing(open_device("cuda")) as opened:
        yield opened


def built(device, path, call=NEG, args=None, **options):
    interface = get_interface("default").overridden({"args": args} if args else {})
    return closing(device.build(Job(call=call, kernel=path, interface=interface, **options)))


class TestOnEither:
    def test_a_sound_kernel_passes_apart_and_in_place(self, device, write):
        with built(device, write("k.cu", KERNEL % FLIP)) as program:
            for in_place in (False, True):
                outcome = program.run([X], Layout([X.size], in_place=in_place))
                assert_same_bits(outcome.output, -X)
                assert not outcome.faults
        assert (program.info.api, program.info.kernel) == ("cuda", "k.cu")

    def test_every_kind_of_argument_arrives(self, device, write):
        source = """template <class T> __global__ void k(
            char c, T *y, double *none, short s, const T *x, const int *table, double d, int n
        ) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = x[i] * c + s + table[1] + T(d) + (none != nullptr);
        }"""
        args = "3, out, 0, -20, x, [i32(5), i32(700)], f64(0.5), n"
        with built(device, write("k.cu", source), args=args, entry="k<float>") as program:
            assert_same_bits(program.run([X], Layout([X.size])).output, X * 3 + 680.5)

    def test_damage_is_found_by_a_run_and_by_a_stream(self, device, write):
        body = f"""unsigned bits = __float_as_uint(x[i]);
            if (bits != 0x40000000u) {FLIP}
            if (bits == 0x40400000u) y[n + 100] = 0;
            if (bits == 0x40800000u) x[i] = 0;"""
        with built(device, write("k.cu", KERNEL % body)) as program:
            outcome = program.run([X], Layout([X.size]))
            assert np.flatnonzero(outcome.unwritten).tolist() == [1]
            assert {each.kind for each in outcome.faults} == {"wrote-outside", "input-modified"}

            starts = [0x40000000 - 5, 0x40400000 - 5, 0x40800000 - 5]
            skipped, outside, modified = (x.outcome for x in program.stream(starts, 999, hold=3))
            assert np.flatnonzero(skipped.unwritten).tolist() == [5]
            assert [each.kind for each in outside.faults] == ["wrote-outside"]
            assert [each.kind for each in modified.faults] == ["input-modified"]

            program.run = None  # a sound chunk needs no second run
            for chunk in program.stream([0xFFFFFF00, POISON - 5, (POISON | 1 << 31) - 5], 999):
                wanted = (np.arange(chunk.start, chunk.start + 999) ^ 1 << 31).astype(np.uint32)
                assert_same_bits(chunk.outcome.output, wanted.view(np.float32))
            assert not program._ring._needs_search  # the GPU did the checking

    def test_ptx_runs_however_it_was_saved(self, device, tmp_path):
        (path := tmp_path / "k.ptx").write_text(PTX % ("7.0", "sm_75"), "utf-16", newline="\r\n")
        with built(device, path) as program:
            assert_same_bits(program.run([X], Layout([X.size])).output, -X)

    @pytest.mark.parametrize(
        ("version", "target", "message"),
        [
            ("99.0", "sm_75", r"PTX 99.0, which is too new for a driver with CUDA \d+\.\d"),
            ("9.0", "sm_1000", "PTX for sm_1000. Build it for this GPU, which is sm_"),
        ],
    )
    def test_ptx_from_the_future_is_named(self, device, write, version, target, message):
        with pytest.raises(DeviceError, match=message) as error:
            built(device, write("k.ptx", PTX % (version, target)))
        assert error.value.kind == "build"

    def test_a_python_function_is_sent_to_torch(self, device):
        with pytest.raises(InputError, match="as in 'torch:cuda'"):
            device.build(Job(call=NEG, function=np.negative))

    def test_a_stopped_kernel_is_named_and_the_next_run_works(self, device, write):
        body = f"""{FLIP}
            if (x[i] == -1) y[i - (1LL << 38)] = 0;
            if (x[i] == -2) *(float4 *)(y + i + 1) = make_float4(x[i], 1, 2, 3);
            if (x[i] == -3) __trap();
            while (((volatile float *)x)[i] == -4) {{}}"""
        causes = "memory that it does not have", "not a multiple of the size", "reached a trap"
        with built(device, write("k.cu", KERNEL % body), timeout=3) as program:
            for value, cause in enumerate([*causes, "gave up after 3 s of running k.cu"], 1):
                with pytest.raises(DeviceError, match=cause):
                    program.run([np.float32([-value, 0, 0, 0, 0])], Layout([5]))
            assert_same_bits(program.run([X], Layout([X.size])).output, -X)


def test_a_gpu_is_chosen_by_name_or_by_number(library):
    with installed(
        library, [("NVIDIA H100", 90), ("NVIDIA H100", 90), ("Tesla V100", 70), ("Full", 90)]
    ):
        with closing(open_device("cuda:1")) as second:
            assert second.limits.buffer_bytes == 2 << 25  # the stand-in's differ in their memory
            second.worker.stop()
            second.live_worker()
            assert second.limits.buffer_bytes == 2 << 25
        with closing(open_device("cuda:v100")) as third:
            assert (third.info.platform, third.info.driver) == ("sm_70", "CUDA 13.0")
            with pytest.raises(DeviceError, match="no longer builds for sm_70"):
                third.build(Job(call=NEG))
        with pytest.raises(DeviceError, match=r"no cuda:4\. .*cuda:2 is Tesla V100"):
            open_device("cuda:4")
        with pytest.raises(DeviceError, match=r"too little memory free .* who uses it$"):
            open_device("cuda:3")


def test_with_no_gpu_the_exit_code_is_3_and_interp_is_offered(library):
    with installed(library, []):
        result = cli("run", "tanh", "--device", "cuda")
    assert result.code == 3
    assert "finds no GPU" in result.err
    assert "--device interp" in result.err


def test_missing_bindings_and_a_missing_driver_are_told_apart(monkeypatch, write, tmp_path):
    need_module("cuda.bindings")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(DeviceError, match=r"driver (is not installed|finds no GPU).*interp"):
        open_device("cuda")
    write("cuda/__init__.py", "raise ImportError('absent')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match=r"'cuda' extra.*interp.*torch:cuda") as error:
        open_device("cuda")
    assert error.value.kind == "missing"


def test_a_known_gpu_gets_machine_code_for_itself():
    need_module("cuda.bindings")
    kernel = KernelSource(Job(call=NEG), "cuda", architecture=80).ptx()
    assert kernel.cubin.startswith(b"\x7fELF")
    assert b"-arch sm_80" in kernel.cubin


def test_a_gpu_is_listed_and_sweeps_under_the_rule_cuda():
    gpu = get_gpu().info
    assert gpu in list_devices().usable
    report = refimpl.sweep("tanh", device="cuda", range="0.25:4")
    assert report.passed
    assert list(report.rules) == ["cuda"]


def test_a_kernel_is_built_afresh_for_other_options(tmp_path):
    """NVRTC's cache, which it uses only beside a driver, does not tell these two apart."""
    device, x = get_gpu(), np.float32([-8.03])
    (path := tmp_path / "k.cu").write_text(KERNEL % "y[i] = tanhf(x[i]);")
    for options, is_one in (((), False), (("--use_fast_math",), True)):
        with built(device, path, flags=Flags(options=options)) as program:
            assert (program.run([x], Layout([1])).output[0] == -1) == is_one
