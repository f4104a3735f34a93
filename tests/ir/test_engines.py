"""The compiled engine on whole lines, models and kernels, and the choice between the engines."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import refimpl
from commandline import cli
from engine_support import compiled, engine, lanes_by_engine, plainly
from interpreting import run, write
from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_float, as_uint
from refimpl.formats import F16, F32, F64
from refimpl.frontends.formula import lower
from refimpl.frontends.python.intrinsics import fma, select, sqrt, trunc
from refimpl.frontends.python.tracer import Tracer
from refimpl.ir.evaluators.choice import compiler, expecting
from refimpl.ir.evaluators.compiled import loop, processor
from refimpl.ir.evaluators.engines import run_line
from refimpl.ir.expression import call, lookup
from refimpl.models import MODELS, Setting
from refimpl.ops import Call, Formula, get_op
from support import assert_same_bits, need_module, shared

RNG = np.random.default_rng(0)
ORDINARY = RNG.uniform(-4, 4, 1000).astype(np.float32)
MIXED = np.concatenate([ORDINARY, as_float(RNG.integers(0, 1 << 32, 3001, np.uint32))])
MIXED[1500:1510] = as_float(np.arange(0x7F7FFFFE, 0x7F800008, dtype=np.uint32))
PLAIN = Setting()
FLUSHING = Arithmetic(subnormals="flush", divide="reciprocal")


def trace(function, *formats):
    return Tracer().trace(function, *(fmt.dtype for fmt in formats or [F32]))


def check(line, setting, *inputs):
    with lanes_by_engine() as lanes:
        actual = compiled(line, setting, *inputs)
    assert_same_bits(actual, plainly(line, setting, *inputs))
    assert lanes["compiled"]
    return lanes


def on_both(function):
    with engine("numpy"):
        expected = function()
    with engine("compiled"), lanes_by_engine() as lanes:
        return function(), expected, lanes


def awkward(x):
    """It needs all that a plain processor lacks."""
    wide, half = x.to(F64.dtype), x.to(F16.dtype)
    table = lookup(ORDINARY[:9], x.to("int32"))
    return fma(x, table, trunc(x)) + fma(wide, wide, -wide).to(x.dtype) + (half * half).to(x.dtype)


@pytest.mark.parametrize("name", ["tanh", "sin", "log"])
def test_machine_code_alone_gives_the_samples_of_real_libclc(name):
    data = np.load(shared("data/libclc/f32.npz"))
    with engine("compiled"), lanes_by_engine() as lanes:
        actual = refimpl.evaluate(name, F32.from_bits(data["x"]), model="libclc")
    assert_same_bits(actual, data[f"{name}.fused"])
    assert lanes == {"compiled": actual.size}


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v2", "x86-64-v3"])
def test_a_plainer_processor_gives_the_same_bits(cpu, monkeypatch):
    need_module("llvmlite")
    if cpu == "x86-64-v3" and not {"avx2", "fma"} <= compiler("native").features:
        pytest.skip("this processor is plainer still")
    if compiler("native").is_arm:
        pytest.skip("this is no x86")
    monkeypatch.setenv("REFIMPL_CPU", cpu)
    check(trace(awkward), PLAIN, MIXED)
    text = assembly(compiler(cpu))
    assert "zmm" not in text
    assert ("vfmadd" in text) == ("ymm" in text) == (cpu == "x86-64-v3")


def assembly(target):
    from llvmlite import binding

    text = loop.Loop(target, trace(awkward), PLAIN.environment(), [True]).text(is_careful=True)
    return processor.target_machine(target).emit_assembly(binding.parse_assembly(text))


def test_code_for_aarch64_calls_no_library():
    need_module("llvmlite.binding").binding.initialize_all_targets()
    need_module("llvmlite.binding").binding.initialize_all_asmprinters()
    text = assembly(processor.Processor("aarch64-linux-gnu", "generic", frozenset({"neon"})))
    assert "fmla" in text and "\tbl" not in text


def test_any_length_stride_and_overlap():
    line = trace(lambda x, y, flag: select(flag > 0.0, sqrt(x) + y, y), F32, F32, F32)
    x, one = MIXED[1400:1700], np.float32(1)
    for count in (0, 1, 15, 64, 65, 129):
        inputs = (x[:count], x[::-2][:count], one)
        assert_same_bits(compiled(line, PLAIN, *inputs), plainly(line, PLAIN, *inputs))
    for places in (slice(0, 300), slice(1, 301), slice(0, 600, 2)):
        memory = np.resize(x, 601)
        with engine("compiled"):
            run_line(line, PLAIN.environment(), memory[:300], one, one, out=memory[places])
        assert_same_bits(memory[places], plainly(line, PLAIN, x, one, one))


@pytest.mark.parametrize("arguments", [(MIXED, MIXED[:9]), (MIXED, np.zeros(MIXED.size, "f2"))])
def test_arrays_of_the_wrong_size_never_reach_machine_code(arguments):
    with pytest.raises(TypeError, match="the line takes"):
        compiled(trace(lambda a, b: a + b, F32, F32), PLAIN, *arguments)


def test_tables_and_uniform_arguments_are_not_compiled_in():
    def looked_up(table, scale):
        line = trace(lambda x, y: lookup(table, x.to("int8")) * y, F32, F32)
        check(line, PLAIN, ORDINARY, np.float32(scale))
        return processor.machine_code.cache_info().misses

    assert looked_up(ORDINARY[:3], 2) == looked_up(ORDINARY[3:6], 5)


@pytest.mark.parametrize("place", [0, 17, 63, 64, 198, 199])
def test_one_lane_is_enough_to_need_a_costly_side_or_a_nan(place):
    x, line = np.full(200, 0.5, np.float32), MODELS["libclc"].code(Call(get_op("sin"), F32), PLAIN)
    x[place] = 1e30
    check(line, PLAIN, x)
    x[place] = -1
    check(trace(lambda x: as_uint(sqrt(x)) >> 31), PLAIN, x)


@pytest.mark.parametrize(("fmt", "fp"), [(F32, Arithmetic()), (F16, FLUSHING)])
def test_a_call_of_libclc_is_compiled_with_its_caller(fmt, fp):
    line = lower(Formula("x / (1 + exp(-x))"), fmt.dtype)
    x = Arithmetic().convert(MIXED, fmt)
    actual, expected, lanes = on_both(lambda: Setting(fp, "libclc").run(line, x))
    assert_same_bits(actual, expected)
    assert lanes == {"compiled": x.size}


def test_any_other_call_runs_between_compiled_stages_on_the_lanes_that_want_it():
    asked = []

    def library(name, fp, x):
        asked.append(x.size)
        return fp.mul(x, 3.0)

    line = trace(lambda x: select(x > 3.0, call("f", call("f", x + 1.0) * x), -x) * 0.5)
    environment = PLAIN.environment()._replace(library=library)
    actual, expected, lanes = on_both(lambda: run_line(line, environment, MIXED))
    assert_same_bits(actual, expected)
    assert asked[-2:] == [np.count_nonzero(MIXED > 3)] * 2
    assert lanes["compiled"] and not lanes["numpy"]


@pytest.mark.parametrize(
    ("suffix", "body", "kinds"),
    [
        (".cl", "outputs[i + (x > 3.9f) * 5000] = x * x - 1.0f;", ["out-of-bounds"]),
        (".cl", "outputs[i] = 7 / (int)(x * 9.0f);", ["division-by-zero"]),
        (".comp", "outputs[i] = x > 0.0 ? log(x) + 1.0 : x * 2.0;", []),
        (
            ".comp",
            "float a = sqrt(x + 3.9);\noutputs[i] = x > 3.0 ? asin(x) : a;",
            ["undefined"] * 2,
        ),
    ],
)
def test_a_kernel_has_the_same_outputs_and_faults(tmp_path, suffix, body, kinds):
    path = write(tmp_path, suffix, body)
    actual, expected, lanes = on_both(lambda: run(path, np.append(ORDINARY, np.float32(1e30))))
    assert_same_bits(actual.output, expected.output)
    assert actual.faults == expected.faults
    assert [fault.kind for fault in actual.faults] == kinds
    assert lanes["compiled"]


def test_a_users_function_is_compiled():
    def model(fp, x):
        return fp.select(fp.lt(x, 0.0), fp.mul(x, 0.25), fp.fma(x, x, x))

    actual, expected, lanes = on_both(lambda: refimpl.evaluate("exp", MIXED, model=model))
    assert_same_bits(actual, expected)
    assert lanes["compiled"] >= MIXED.size


def test_left_to_itself_it_gives_nans_to_numpy_until_there_have_been_many():
    line, x = trace(lambda x: sqrt(x) + 1.0), np.resize(MIXED, 1 << 20)
    with engine(""), expecting(1 << 30), lanes_by_engine() as lanes:
        actual = PLAIN.run(line, x)
    assert_same_bits(actual, plainly(line, PLAIN, x))
    assert lanes["compiled"] == x.size > lanes["numpy"] > 0


def test_threads_share_a_line():
    line = trace(lambda x: sqrt(x) * 0.125 + x)
    with engine("compiled"), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: PLAIN.run(line, MIXED[n:]), range(16)))
    for n, result in enumerate(results):
        assert_same_bits(result, plainly(line, PLAIN, MIXED[n:]))


LONG_WORK = """
import sys, numpy, refimpl
x = numpy.linspace(-4, 4, 1 << 23, dtype="f4")
short = refimpl.evaluate("tanh", x[::64], model="libclc")
print("llvmlite" in sys.modules)
assert (refimpl.evaluate("tanh", x, model="libclc")[::64] == short).all()
print("refimpl.ir.evaluators.compiled.loop" in sys.modules)
"""


def python(*arguments, fake=None, **variables):
    paths = filter(None, [fake and str(fake), os.environ.get("PYTHONPATH")])
    variables = {"REFIMPL_ENGINE": "", "PYTHONPATH": os.pathsep.join(paths), **variables}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


FORK_WHILE_COMPILING = """
import os, signal, threading, time, numpy, refimpl
from llvmlite import binding
x, parse, is_compiling = numpy.ones(99, "f4"), binding.parse_assembly, threading.Event()
def work(op):
    return refimpl.evaluate(op, x, model="libclc")
def slowly(text):
    is_compiling.set()
    time.sleep(0.3)
    return parse(text)
work("exp")
binding.parse_assembly = slowly
threading.Thread(target=work, args=["tanh"]).start()
is_compiling.wait()
if os.fork():
    print(os.wait()[1])
else:
    signal.alarm(20)
    os._exit(int(work("log").any()))
"""


def test_a_child_that_is_forked_while_a_thread_compiles_can_compile():
    need_module("llvmlite")
    assert python("-c", FORK_WHILE_COMPILING, REFIMPL_ENGINE="compiled").stdout == "0\n"


def test_llvmlite_is_imported_only_for_long_work():
    need_module("llvmlite")
    assert python("-c", LONG_WORK).stdout.split() == ["False", "True"]


def test_a_broken_llvmlite_leaves_long_work_to_numpy(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise OSError('no library')")
    assert python("-c", LONG_WORK, fake=tmp_path).stdout.split() == ["False", "False"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('gone')", "Install refimpl's 'fast' extra"),
        ("raise OSError('no library')", "OSError: no library"),
        ("__version__ = '0.44.0'", "0.45 or later"),
    ],
)
def test_asking_for_an_engine_that_cannot_be_had_names_the_cause(tmp_path, source, cause):
    (tmp_path / "llvmlite.py").write_text(source)
    done = python(
        "-m", "refimpl_cli", "eval", "tanh", "1", fake=tmp_path, REFIMPL_ENGINE="compiled"
    )
    assert done.returncode == 3
    assert "REFIMPL_ENGINE is compiled" in done.stderr and cause in " ".join(done.stderr.split())


@pytest.mark.parametrize("variable", ["REFIMPL_ENGINE", "REFIMPL_CPU"])
@pytest.mark.parametrize(
    "command", ["eval tanh 1", "run exp --device numpy", "sweep exp --model libclc", "list engines"]
)
def test_an_unknown_setting_is_refused(monkeypatch, variable, command):
    monkeypatch.setenv(variable, "fast")
    ending = cli(*command.split())
    assert ending.code == 2 and f"unknown {variable} 'fast'" in ending.err


def test_the_list_says_which_engine_is_at_hand():
    for name, words in (("", "-bit vectors"), ("numpy", "unused")):
        with engine(name):
            assert words in cli("list", "engines", "--json").json["engines"][1]["summary"]
