"""What is claimed for bits that stand for an NVIDIA GPU's."""

from refimpl.ir.routine import Routine

MEASURED_ON = "sm_90 with one compiler version (ptxas 13.0, driver 580)"
NVIDIA_CLAIM = f"NVIDIA's bits were measured on {MEASURED_ON}; refimpl probe checks your own GPU."


def names_ptx(name: str | None) -> bool:
    """Whether the model of this name is a CUDA or PTX kernel, which no setting changes."""
    return (name or "").lower().endswith((".cu", ".cuh", ".ptx"))


def rests_on_nvidia(name: str | None, builtins: str) -> bool:
    """Whether the model of this name, which may not be at hand, gives NVIDIA's bits."""
    is_shader = name == "ncnn" or (name or "").startswith("kernel:")
    return name == "nvidia" or names_ptx(name) or (is_shader and builtins == "nvidia")


def caveats_of(code: Routine) -> list[str]:
    """Each place that the real compiler may rewrite in a way that is not modelled, as a note."""
    return list(dict.fromkeys(f"In {site}, {text.rstrip('.')}." for site, text in code.caveats))
