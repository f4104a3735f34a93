"""`refimpl probe`, on the model itself, on a driver that is not NVIDIA's, and on stand-ins."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import LAVAPIPE, need_device
from refimpl.api.probe import _checks_of
from refimpl.api.suite_plan import plan_suite
from refimpl.errors import DeviceError
from refimpl.harness import open_device
from refimpl.nvidia.unit import INSTRUCTIONS
from refimpl.outcome import DeviceInfo
from support import ROOT, assert_same_bits, need_module, need_programs, shared

PROBE = sys.modules["refimpl.api.probe"]


def kernel_of(api, name):
    (check,) = (each for each in _checks_of(api) if each.name == name)
    own = {
        k: v for k, v in check.options.items() if k in ("defines", "args", "bind", "build_options")
    }
    return refimpl.load_kernel(*check.options["kernel"], **own)


def test_the_model_itself_passes():
    """A check of each sort. Starting a compiler for all of them would take too long."""
    need_programs("glslangValidator")
    need_module("cuda.bindings")
    names = ("tanh.approx.f16", "fusing one of*", "silu, fast math", "pow", "exp2", "softplus")
    ending = cli("probe", "--device", "interp", "--json", *(f"--only={x}" for x in names))
    assert (ending.code, ending.json["passed"]) == (0, True)
    for device, api in zip(ending.json["devices"], ("cuda", "vulkan"), strict=True):
        assert (device["language"], device["verdict"]) == (api, "same")
        assert "This is the model itself" in device["meaning"]
        assert [each["part"] for each in device["checks"]] == ["unit", "compiler", "compiler"]
        assert all(each["checked"] >= 1 << 16 for each in device["checks"])


def test_the_lists_are_suites_and_cover_the_unit():
    folder = ROOT / "refimpl/api/probes"
    plans = {x.stem: plan_suite(x, {"device": "interp"}) for x in folder.glob("*.toml")}
    calls = [x.problem().call for api in ("cuda", "vulkan") for x in plans[f"{api}-unit"].checks]
    words = {"reciprocal": "rcp", "exp2": "ex2", "log2": "lg2"}
    covered = {(f"sfu.{words.get(x.op.name, x.op.name)}", x.storage.dtype) for x in calls}
    assert covered == INSTRUCTIONS.keys()


@pytest.mark.parametrize("name", ["ex2.approx.f32", "div.full.ftz.f32"])
def test_a_check_computes_the_instruction_that_it_is_named_for(name):
    need_module("cuda.bindings")
    recorded = np.load(shared("data/nvidia/samples.npz"))
    inputs = [recorded[x].view(np.float32) for x in (["div_a", "div_b"] if "div" in name else "x")]
    assert_same_bits(kernel_of("cuda", name)(*inputs), recorded[name])


def test_another_makers_driver_differs_and_is_not_blamed():
    ending = cli("probe", "--device", need_device(LAVAPIPE), "--only", "exp2", "--only", "tanh")
    text = " ".join(ending.out.split())
    assert ending.code == 1
    assert "vulkan: llvmpipe" in text
    assert "FAIL exp2" in text
    assert "FAIL tanh" in text
    assert "0 of 2 passed. This is not an NVIDIA GPU" in text


@pytest.fixture
def gpu(monkeypatch):
    """A GPU that is the interpreter, but for the expressions that it is told to get wrong."""
    need_programs("glslangValidator")
    instead = {}

    class StandIn:
        info = DeviceInfo(api="vulkan", name="NVIDIA Z9", platform="NVIDIA", driver="999.1")

        def build(self, job):
            expression = job.flags.defines[0].removeprefix("RESULT=")
            if (other := instead.get(expression, expression)) is None:
                raise DeviceError("this GPU lacks it", "build")
            flags = replace(job.flags, defines=(f"RESULT={other}",))
            return open_device("interp").build(replace(job, flags=flags))

        def close(self):
            pass

    monkeypatch.setattr(PROBE, "open_device", lambda name: StandIn())
    monkeypatch.setattr(
        "refimpl.harness.devices.vulkan.VulkanDevice.survey", lambda: [StandIn.info]
    )
    monkeypatch.setattr("refimpl.harness.devices.cuda.CudaDevice.survey", list)
    return instead


@pytest.mark.parametrize(
    ("instead", "code", "words"),
    [
        ({}, 0, "Every check gave the model's bits"),
        ({"x / 7.0": "x / 7.000001"}, 1, "The unit gave the model's bits, but the compiler"),
        ({"sqrt(x)": "x * inversesqrt(x)"}, 1, "The special-function unit differs"),
        ({"sqrt(x)": None}, 3, "some checks could not be run"),
        ({"sqrt(x)": None, "x / 7.0": "x"}, 1, "The unit was not checked in full"),
    ],
)
def test_the_verdict_says_what_differs(gpu, instead, code, words):
    gpu.update(instead)
    ending = cli("probe", "--only", "sqrt", "--only", "dividing*")
    assert ending.code == code
    assert "vulkan: NVIDIA Z9 (NVIDIA, driver 999.1)" in ending.out
    assert "Only some of the checks were picked" in ending.out
    assert "cuda has no usable NVIDIA GPU" in ending.out
    assert words in " ".join(ending.out.split())


def test_all_inputs_are_swept(monkeypatch):
    need_programs("glslangValidator")
    asked = []

    def part_of_it(op, **options):
        asked.append(options.get("range"))
        return refimpl.sweep(op, range="1:1.01", jobs=1, **options)

    monkeypatch.setattr(PROBE, "sweep", part_of_it)
    result = refimpl.probe("interp", only=["exp2", "exp2 in f16"], all_inputs=True)
    swept, sampled = result.devices[0].checks
    assert asked == [None]
    assert swept.passed
    assert swept.report.sweep["inputs"] == swept.report.checked > 80_000
    assert sampled.report.sweep is None


def test_with_no_such_gpu_it_says_why(monkeypatch):
    other = DeviceInfo(api="vulkan", name="llvmpipe")
    monkeypatch.setattr("refimpl.harness.devices.vulkan.VulkanDevice.survey", lambda: [other])
    monkeypatch.setattr("refimpl.harness.devices.cuda.CudaDevice.survey", list)
    ending = cli("probe", "--json")
    assert (ending.code, ending.json["error"]["kind"]) == (3, "missing")
    assert "its devices are llvmpipe" in ending.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "opencl"], "probe checks a device of cuda or vulkan"),
        (["--device", "interp", "--only", "fusign"], "Did you mean 'fusing'?"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    ending = cli("probe", *flags)
    assert ending.code == 2
    assert message in ending.err
