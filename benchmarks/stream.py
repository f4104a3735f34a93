"""Time a device's side of a sweep: all 2^32 f32 inputs in, all outputs in the host's memory.

    python benchmarks/stream.py [--op tanh] [--chunk LOG2] [--total LOG2] DEVICE...

Nothing is judged, so this is the least that a sweep on the device can take.
"""

import argparse
import time
from contextlib import closing

from refimpl.formats import F32
from refimpl.harness import Job, open_device
from refimpl.ops import Call, get_op


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("devices", nargs="+", metavar="DEVICE")
    parser.add_argument("--op", default="tanh")
    parser.add_argument("--chunk", type=int, default=24)
    parser.add_argument("--total", type=int, default=32)
    options = parser.parse_args()
    job, count = Job(call=Call(get_op(options.op), F32)), 1 << options.chunk
    for name in options.devices:
        began = time.perf_counter()
        with closing(open_device(name)) as device, closing(device.build(job)) as program:
            times = [time.perf_counter()]
            for chunk in program.stream(range(0, 1 << options.total, count), count):
                assert not chunk.outcome.faults and chunk.outcome.unwritten is None
                times.append(time.perf_counter())
        print(
            f"{name}: {time.perf_counter() - began:.2f} s in all; {times[0] - began:.2f} s to open "
            f"and build, {times[1] - times[0]:.2f} s to the first chunk, "
            f"{times[-1] - times[1]:.2f} s for the rest"
        )


if __name__ == "__main__":
    main()
