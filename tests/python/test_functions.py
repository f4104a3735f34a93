"""A user's Python function as the kernel, in `run` and `sweep`."""

import functools
import platform
import re
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import DeviceError, InputError
from refimpl.sweeping.functions import code_digest
from support import need_module

F = np.float32
run = functools.partial(refimpl.run, device="numpy", count=50, range="-9:9")


def faults(report):
    return [fault.kind for fault in report.faults]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, alpha: np.where(x > 0, x, alpha * x),
        lambda alpha, x: np.where(x > 0, x, alpha * x),
        lambda x, *, alpha=9: np.where(x > 0, x, alpha * x),
        lambda x, out, alpha: np.maximum(x, alpha * x, out=out),
        lambda out, x, alpha, /: np.maximum(x, alpha * x, out=out),
        lambda x, out=None: np.maximum(x, x / 4, out=out),
        functools.partial(lambda x, slope: np.maximum(x, slope * x), slope=0.25),
    ],
)
def test_out_and_parameters_go_by_name_and_operands_in_order(kernel):
    assert run("leaky_relu", kernel=kernel, params={"alpha": 0.25}).passed


def test_two_operands_keep_their_order():
    assert run("sub", kernel=lambda p, out, q: np.subtract(p, q, out=out)).passed
    assert run("sub", kernel=lambda b, a: a - b).failed


def past_the_end(x, out):
    np.negative(x, out=out)
    np.lib.stride_tricks.as_strided(out, (out.size + 1,))[-1] = 0


def test_faults_of_place():
    report = run("neg", kernel=lambda x, out: np.negative(x[:-3], out=out[:-3]))
    assert report.failed == 3 and "never written" in str(report)
    assert faults(run("neg", kernel=past_the_end)) == ["wrote-outside"]
    assert faults(run("neg", kernel=lambda x: np.negative(x, out=x))) == ["input-modified"]
    assert run("neg", kernel=lambda x: np.negative(x, out=x), in_place=True).passed


def test_what_torch_allocates_for_a_launcher_is_poisoned_and_guarded():
    torch = need_module("torch")

    def launcher(x, extra):
        y = torch.empty_like(x)
        n = x.numel() + extra
        y.as_strided([n], [1]).copy_(-x.as_strided([n], [1]))
        return y

    def report(extra):
        kernel = functools.partial(launcher, extra=extra)
        return run("neg", device="torch", kernel=kernel, dtype=torch.bfloat16)

    assert report(0).passed
    assert report(-2).failed == 2 and "never written" in str(report(-2))
    assert faults(report(1)) == ["wrote-outside"]


def test_a_module_with_parameters_and_a_jitted_function():
    torch, jax = need_module("torch"), need_module("jax")
    chosen = {"params": {"alpha": 0.25}}
    assert run("leaky_relu", device="torch", kernel=torch.nn.PReLU(), **chosen).passed
    jitted = jax.jit(lambda x, alpha: jax.numpy.maximum(x, alpha * x))
    assert run("leaky_relu", device="jax", kernel=jitted, dtype=jax.numpy.bfloat16, **chosen).passed
    with pytest.raises(InputError, match="never change"):
        run("neg", device="jax", kernel=lambda x, out: None)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"kernel": lambda a, b: a}, r"would be called as <lambda>\(x\)"),
        ({"kernel": lambda x: None}, "returned None.*name an argument out"),
        ({"kernel": lambda x: x.tolist()}, "returned a list"),
        ({"kernel": lambda x: x[1:]}, r"shape \(49,\), not \(50,\)"),
        ({"kernel": lambda x: x.astype("f8")}, "returned f64, but f32 is needed"),
        ({"kernel": np.negative, "in_place": True}, "does not work in place"),
        ({"kernel": np.negative, "width": 4}, "--width means nothing"),
        ({"kernel": np.negative, "device": "interp"}, "on the device numpy, torch"),
        ({"kernel": 3}, "a path or a function"),
        ({"kernel": "neg.cl"}, "FILE.py:NAME or MODULE:NAME"),
        ({"kernel": "absent.py:f"}, "absent.py"),
        ({"kernel": "absent.module:f"}, "there is no module absent.module"),
        ({"kernel": "numpy:negativ"}, "Did you mean 'negative'"),
        ({"kernel": "numpy:pi"}, "not a function"),
    ],
)
def test_bad_input(chosen, message, folder):
    with pytest.raises(InputError, match=message):
        run("neg", **chosen)


def test_a_file_is_read_afresh_and_prints_to_stderr(folder):
    (folder / "neighbour_of_mine.py").write_text("SIGN = -1")
    for body, code in (("SIGN * x", 0), ("SIGN + x", 1)):
        source = (
            f"from neighbour_of_mine import SIGN\ndef f(x):\n    print('hi')\n    return {body}"
        )
        (folder / "mine.py").write_text(source)
        ending = cli("run", "neg", "--device=numpy", "--kernel=mine.py:f", "--count=9", "--json")
        assert (ending.code, ending.json["passed"]) == (code, not code) and "hi" in ending.err
    assert cli("run", "neg", "--device=numpy", "--kernel=numpy:negative", "--count=9").code == 0


def test_a_suite_finds_functions_beside_itself(folder):
    (folder / "ci").mkdir()
    (folder / "ci/beside_suite.py").write_text("def f(x): return -x")
    kernels = ("beside_suite.py:f", "beside_suite:f", "numpy:negative", "numpy:abs")
    checks = "".join(f'[[check]]\nop = "Neg"\nkernel = "{each}"\n' for each in kernels)
    head = 'format = 1\n[defaults]\ndevice = "numpy"\ndtype = "float16"\ncount = 9\n'
    (folder / "ci/suite.toml").write_text(head + checks)
    ending = cli("run", "ci/suite.toml")
    assert ending.code == 1 and "3 of 4 checks passed" in ending.out


def test_outputs_never_replace_the_functions_file(folder):
    (folder / "mine.py").write_text("def f(x): return -x")
    with pytest.raises(InputError, match="own inputs"):
        run("neg", kernel="mine.py:f", output="mine.py")


@pytest.mark.parametrize("command", [["run"], ["sweep", "--range=1:1.6", "--jobs=2"]])
def test_an_exception_has_its_own_traceback_and_is_exit_3(command, folder):
    (folder / "mine.py").write_text("def inner():\n    {}['key']\ndef f(x):\n    inner()\n")
    ending = cli(*command, "neg", "--device=numpy", "--kernel=mine.py:f")
    assert ending.code == 3
    frames = [line.rpartition("/")[2] for line in ending.err.splitlines() if 'File "' in line]
    assert frames == ['mine.py", line 4, in f', 'mine.py", line 2, in inner']
    assert "KeyError: 'key'" in ending.err


@pytest.mark.parametrize("source", ["def f(:", "import absent_module", "raise SystemExit(0)"])
def test_so_is_a_file_that_does_not_load(source, folder):
    (folder / "mine.py").write_text(source)
    ending = cli("run", "neg", "--device=numpy", "--kernel=mine.py:f")
    assert ending.code == 3 and 'mine.py", line 1' in ending.err


def test_the_exception_is_the_cause():
    with pytest.raises(DeviceError) as caught:
        run("neg", kernel=lambda x: 1 / 0)
    assert caught.value.kind == "exception"
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def wrong_at(bad):
    return lambda x: np.where(x == F(bad), x, -x)


def test_a_sweep_finds_one_input_wherever_the_function_runs():
    lock, kernel = threading.Lock(), wrong_at(1.55)

    def locked(x):
        with lock:
            return kernel(x)

    sweep = functools.partial(refimpl.sweep, "neg", device="numpy", range="1:1.6")
    with ThreadPoolExecutor(2) as threads:
        reports = [sweep(kernel=each, jobs=2) for each in (kernel, locked)]
        reports.append(sweep(kernel=locked, executor=threads))
    assert [(each.checked, each.failed) for each in reports] == [(5_033_166, 1)] * 3
    with ProcessPoolExecutor(1) as processes, pytest.raises(InputError, match="cannot be pickled"):
        sweep(kernel=locked, executor=processes)


def test_a_sweep_does_not_resume_with_another_function(tmp_path):
    chosen = {"device": "numpy", "range": "1:1.01", "checkpoint": tmp_path / "saved.json"}
    refimpl.sweep("neg", kernel=wrong_at(2), **chosen)
    assert refimpl.sweep("neg", kernel=wrong_at(2), resume=True, **chosen).passed
    with pytest.raises(InputError, match="kernel"):
        refimpl.sweep("neg", kernel=wrong_at(1), resume=True, **chosen)


def test_a_digest_follows_code_and_the_values_that_it_uses():
    def scaled(by):
        return lambda x: x * by

    functions = [scaled(1), scaled(2), scaled(F([1])), scaled(F([2])), np.sin, np.cos]
    functions += [lambda x: np.sin(x), lambda x: np.cos(x), functools.partial(np.add, 1)]
    assert len(set(map(code_digest, functions))) == len(functions)
    assert code_digest(scaled(F([2]))) == code_digest(functions[3])


def test_a_modules_forward_gets_parameters_and_out():
    torch = need_module("torch")

    class Leaky(torch.nn.Module):
        def forward(self, x, out, alpha=9.0):
            torch.maximum(x, alpha * x, out=out)

    for kernel in (Leaky(), functools.partial(Leaky())):
        assert run("leaky_relu", device="torch", kernel=kernel, params={"alpha": 0.25}).passed


def test_a_failure_says_which_parameters_were_not_given():
    chosen, said = {"params": {"lo": 0, "hi": 6}}, r"not given lo=0, hi=6.* takes \(x, lo, hi\)"
    text = str(run("clamp", kernel=lambda *xs: xs[0].copy(), explain=True, **chosen))
    assert re.search(said, text) and "nothing ran" not in text
    swept = refimpl.sweep("clamp", device="numpy", kernel=np.abs, dtype="f8e5m2", **chosen)
    assert re.search(said, swept.notes[0])
    with pytest.raises(DeviceError, match=said):
        run("clamp", kernel=lambda *xs: xs[1], **chosen)
    assert "not given" not in str(run("clamp", kernel=lambda x: x.clip(0, 6), **chosen))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc poisons what it gives")
def test_stale_right_answers_in_np_empty_do_not_pass():
    def whole_vectors(x):
        np.abs(x)  # whose memory comes next
        y, n = np.empty_like(x), x.size // 8 * 8
        np.abs(x[:n], out=y[:n])
        return y

    report = run("abs", kernel=whole_vectors, count=1087)
    assert report.failed == 7 and "never written" in str(report)
    swept = refimpl.sweep("abs", device="numpy", kernel=whole_vectors, range="1:1.0001")
    assert faults(swept) == ["never-written"]


def test_a_sweep_in_place(folder):
    (folder / "both.py").write_text("import numpy\ndef f(x, out): numpy.negative(x, out=out)")
    sweep = functools.partial(refimpl.sweep, "neg", device="numpy", dtype="f16")
    assert sweep(kernel=lambda x: np.negative(x, out=x), in_place=True).passed
    assert not sweep(kernel=lambda x: None, in_place=True).passed
    for name, kernel in enumerate(("both.py:f", None, lambda x, out: np.negative(x, out=out))):
        assert sweep(kernel=kernel, checkpoint=f"{name}.json").passed
        with pytest.raises(InputError, match="kernel is not the same"):
            sweep(kernel=kernel, checkpoint=f"{name}.json", resume=True, in_place=True)


@pytest.mark.parametrize("command", [refimpl.run, refimpl.sweep])
def test_stop_iteration_and_errors_in_the_tail(command):
    check = functools.partial(command, "abs", device="numpy", dtype="f16")
    with pytest.raises(DeviceError, match=r"(?s)next\(iter.*StopIteration"):
        check(kernel=lambda x: next(iter([])))
    with pytest.raises(InputError, match=r"the shape .*\nThat was an extra launch on 1,087"):
        check(kernel=lambda x: np.abs(x[: x.size // 8 * 8]))
    with pytest.raises(DeviceError, match="an extra launch") as raised:
        check(kernel=lambda x: np.abs(x.reshape(-1, 4)).ravel())
    assert isinstance(raised.value.__cause__, ValueError)


def test_an_unreadable_result_is_not_an_exception_of_the_functions():
    need_module("torch")
    for kernel in (lambda x: x.to("meta"), lambda x: x.to_sparse()):
        with pytest.raises(InputError, match="cannot read the result of <lambda>"):
            run("copy", device="torch", kernel=kernel)


def test_habits_from_other_libraries_get_the_right_hint():
    with pytest.raises(InputError, match="a function goes to run as kernel="):
        refimpl.evaluate(np.tanh, 1)
    with pytest.raises(InputError, match="as in 'torch:xpu:1'"):
        run("neg", device="xpu:1")
    with pytest.raises(InputError, match=r"the formula 'clamp\(x, -1, 1\)'"):
        run("hardtanh")


def test_a_python_check_passes_over_a_flag_that_is_for_the_others(tmp_path):
    path, check = tmp_path / "s.toml", '[[check]]\nop = "abs"\ncount = 9\ndevice = "{}"\n'
    path.write_text("format = 1\n" + check.format("c") + check.format("numpy"))
    assert refimpl.run(path, timeout=10, only="abs#2").passed
    for text in (check.format("numpy"), path.read_text()[11:] + "timeout = 10"):
        path.write_text(f"format = 1\n{text}")
        with pytest.raises(InputError, match="--timeout means nothing"):
            refimpl.run(path, timeout=10)
