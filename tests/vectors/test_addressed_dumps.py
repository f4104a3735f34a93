"""Dumps with an address on each line, as the real tools print them."""

import subprocess

import numpy as np
import pytest

from refimpl import InputError
from refimpl.arithmetic import narrow
from refimpl.formats import BF16, F16, F32, F64, I32, U8
from refimpl.vectors.dumps.reading import read_dump
from support import assert_same_bits, need_programs

HEX_TOOLS = [
    *("xxd", "xxd -e", "xxd -g1", "xxd -g4 -u", "xxd -g3", "xxd -g0", "xxd -e -g8", "xxd -e -g2"),
    *("xxd -a", "xxd -c 8", "xxd -c 256", "xxd -d", "xxd -o 4096"),
    *("hexdump", "hexdump -C", "hexdump -Cv", "hexdump -x", "hexdump -b"),
    *("od", "od -t x1", "od -t x2", "od -t x4", "od -t x8", "od -t o4", "od -v -t x4"),
    *("od -A x -t x1z", "od -A x -t x4z", "od -A d -t x4", "od -w4 -t x4", "od -w32 -t x8"),
]


def values(fmt, count):
    """Ordinary values, then runs that the tools fold into a *, then characters like separators."""
    y = narrow(np.exp(np.random.default_rng(count).uniform(-5, 5, count)), fmt).copy()
    y[100:150], y[150:200] = 0, 1
    y[200:].view(np.uint8)[:48] = np.frombuffer(b'  12 34 |#//"*> <0x1: ..' * 2, np.uint8)[
        : y[200:].nbytes
    ]
    return y


def printed(folder, command, data):
    need_programs(command.split()[0])
    (folder / "y.bin").write_bytes(data)
    done = subprocess.run([*command.split(), "y.bin"], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode()


@pytest.fixture
def read(tmp_path):
    def read(text, fmt=F32, **options):
        (tmp_path / "y.txt").write_text(text)
        return read_dump(tmp_path / "y.txt", fmt, **options).values

    return read


@pytest.mark.parametrize("command", HEX_TOOLS)
@pytest.mark.parametrize("fmt", [F16, F32, F64], ids=str)
def test_hex_dumps_give_the_bytes(tmp_path, read, command, fmt):
    for count in (3, 8, 13, 64, 190, 251):
        y = values(fmt, count)
        assert_same_bits(read(printed(tmp_path, command, y.tobytes()), fmt), y)


@pytest.mark.parametrize(
    ("command", "fmt"),
    [("od -t f4", F32), ("od -A x -t fF", F32), ("od -A d -t f8", F64), ("od -t d4", I32)],
)
def test_decimal_dumps_give_the_values(tmp_path, read, command, fmt):
    for count in (1, 3, 8, 64, 190):
        y = values(F32 if fmt is I32 else fmt, count).view(fmt.dtype)
        assert_same_bits(read(printed(tmp_path, command, y.tobytes()), fmt), y)


@pytest.mark.parametrize("command", ["xxd", "xxd -e", "hexdump -C", "od -t x4"])
def test_bytes_take_any_type_and_byte_order(tmp_path, read, command):
    y = values(F32, 64)
    assert_same_bits(read(printed(tmp_path, command, y.byteswap().tobytes()), byte_order="big"), y)
    text = printed(tmp_path, command, y.tobytes())
    for fmt in (BF16, U8):
        assert_same_bits(read(text, fmt), y.view(fmt.dtype))


def test_what_gdb_prints(tmp_path, read):
    need_programs("gcc", "gdb")
    y = values(F32, 22)
    (tmp_path / "y.c").write_text(f"float y[] = {{{', '.join(map(float.hex, y.tolist()))}}};")
    subprocess.run(["gcc", "-g", "-c", "y.c"], cwd=tmp_path, check=True)
    forms = ["22xw", "88xb", "44xh", "11xg", "22fw"]
    commands = [word for form in forms for word in ("-ex", f"x/{form} y", "-ex", "echo @")]
    done = subprocess.run(
        ["gdb", "-nx", "-batch", *commands, "y.o"], cwd=tmp_path, capture_output=True, check=True
    )
    for text, _ in zip(done.stdout.decode().split("@")[:-1], forms, strict=True):
        assert_same_bits(read(f"(gdb) x y\n{text}(gdb) quit\n"), y)


def test_an_address_needs_no_symbol_or_any(read):
    for symbol in ("", " <Net<float, 2>::out+16>"):
        text = f"0x7fffe010{symbol}:\t0x3f800000\t0x40000000\n0x7fffe018{symbol}:\t0x40400000\n"
        assert read(f"(gdb) x/3xw y\n{text}(gdb) quit\n").tolist() == [1, 2, 3]
    assert read("0x7fffe010:\t0x00\t0x00\n0x7fffe012:\t0x80\t0x3f\n").tolist() == [1]


@pytest.mark.parametrize("command", ["xxd", "xxd -e", "hexdump -C", "od -t x4", "od -t f4"])
@pytest.mark.parametrize("at", [1, 2, 9, 14])
def test_a_missing_or_repeated_line_is_refused(tmp_path, read, command, at):
    lines = printed(tmp_path, command, values(F32, 64).tobytes()).splitlines(keepends=True)
    for damaged in (lines[:at] + lines[at + 1 :], lines[: at + 1] + lines[at:]):
        with pytest.raises(InputError, match=r"line \d+: .*missing or repeated"):
            read("".join(damaged))


def test_what_cannot_be_read_surely_is_refused(tmp_path, read):
    ones = np.ones(64, np.float32).tobytes()
    folded = printed(tmp_path, "hexdump -C", ones)
    assert read(folded).tolist() == [1] * 64
    for text, cause in (
        (printed(tmp_path, "hexdump", ones), "with -v"),
        (printed(tmp_path, "od -v -t f8", ones), "numbers of 8.*--dtype"),
        (printed(tmp_path, "xxd", b"\0\0\x80\xbf"), "xxd -g1"),
        (
            printed(tmp_path, "xxd", ones).replace("803f", "8040", 9).replace("8040", "803f", 8),
            "line 3",
        ),
        (printed(tmp_path, "hexdump -C", ones[:-1]), "not a whole number"),
        (folded.replace("00000100\n", ""), "cut short"),
        (folded.replace("00000100", "ffffffffff00"), "over the limit"),
        (
            "0x10 <y>:\t0x3f800000\n0x14:\tCannot access memory at address 0x14\n",
            "line 2: .*Cannot",
        ),
    ):
        with pytest.raises(InputError, match=cause):
            read(text)


def test_tables_that_start_alike_are_not_taken_for_memory(read):
    assert read("00000000 3f800000\n00000004 3f800000\n", column=1).tolist() == [1, 1]
    assert read("0x0000: 1.5, 2.5,\n0x0008: 3.5\n").tolist() == [1.5, 2.5, 3.5]
    assert read("0x0000: 3f800000 3f800000\n0x0008: 0 3f800000\n").tolist() == [1, 1, 0, 1]
    assert read("000000: 3f800000\n000001: 40000000\n").tolist() == [1, 2]
