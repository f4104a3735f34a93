"""Error against input with the allowed bound drawn in, and a histogram, as PNG images."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge import Report
from refimpl.judge.binades import binade_ends
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.ops import true_values
from refimpl.render import phrases
from refimpl.render.figures import FAILING, PASSING, as_png, new_figure

_BOUNDS = ("#111111", "#b26a00", "#2e7d32", "#6a1b9a")
_GRID = 1500
_CEILING = 1e9  # ULP; larger errors, NaNs and infinities are drawn here


@np.errstate(all="ignore")
def error_plot(report: Report) -> bytes | None:
    """Two views: every binade side by side, and the stretch where the op does its work."""
    x, size, failed = _points(report)
    if not x.size:
        return None

    def draw(axes: Any, chosen: Array, grid: Array, place: Any) -> None:
        _draw(axes, report, (x[chosen], size[chosen], failed[chosen]), grid, place)

    return _two_views(report, x, draw, is_signed=False)


@np.errstate(all="ignore")
def band_plot(report: Report) -> bytes | None:
    """For `bound`: from the least error that a device may have to the greatest."""
    if report.band is None:
        return None
    x, low, high, failed = (
        each[~report.conditions.storage.is_nan(report.band[0])] for each in report.band
    )
    low, high = (
        np.clip(np.fmax(low, -np.inf), -_CEILING, _CEILING),
        np.clip(np.fmin(high, np.inf), -_CEILING, _CEILING),
    )

    def draw(axes: Any, chosen: Array, grid: Array, place: Any) -> None:
        edges = place(grid)
        columns = np.clip(edges.searchsorted(place(x[chosen]), "right") - 1, 0, edges.size - 1)
        for fails, colour, label in (
            (False, PASSING, "band: passes"),
            (True, FAILING, "band: may fail"),
        ):
            own, ends = failed[chosen] == fails, np.full((2, edges.size), np.nan)
            np.fmin.at(ends[0], columns[own], low[chosen][own])
            np.fmax.at(ends[1], columns[own], high[chosen][own])
            if own.any():
                axes.vlines(
                    edges, *ends, color=colour, linewidth=1, label=label, capstyle="projecting"
                )
        _draw_bounds(axes, report, grid, place, signs=(1, -1))

    return _two_views(report, x, draw, is_signed=True) if x.size else None


def _two_views(report: Report, x: Array, draw: Callable[..., None], *, is_signed: bool) -> bytes:
    """`draw` gets the axes, a mask of x, a grid of inputs, and what places an input on them."""
    fmt, name = report.conditions.storage, report.conditions.op.operands[0]
    figure = new_figure(11, 3.8)
    everywhere, near = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))

    ranks = fmt.rank(x)
    steps = np.linspace(0, 1, _GRID, endpoint=False) * float(ranks.max() - ranks.min())
    grid = fmt.unrank(ranks.min() + steps.astype(fmt.uint))
    draw(everywhere, np.ones(x.size, bool), grid, lambda v: fmt.rank(v).astype(np.float64))
    _label_ranks(everywhere, fmt, grid)
    room = ", with equal room for each binade" if fmt.is_float else ""
    everywhere.set(xlabel=name + room, ylabel="error in ULP" if is_signed else "|error| in ULP")

    wide = widen(x)
    low, high = (report.conditions.op.focus or ((np.inf, -np.inf),))[0]
    if not ((wide >= low) & (wide <= high)).any():
        low, high = np.clip([wide.min(), wide.max()], -1e300, 1e300)
    inside = (wide >= low) & (wide <= high)
    if inside.any():
        grid = narrow(np.linspace(wide[inside].min(), wide[inside].max(), _GRID), fmt)
        draw(near, inside, grid, widen)
    near.set(xlabel=name)

    near.set_yscale("symlog", linthresh=1, linscale=2)
    top = max(everywhere.dataLim.y1, near.dataLim.y1, 1) * 2
    near.set_ylim(min(everywhere.dataLim.y0, near.dataLim.y0, -1) * 2 if is_signed else 0, top)
    figure.legend(
        *everywhere.get_legend_handles_labels(),
        loc="outside upper left",
        ncols=6,
        markerscale=2.5,
        frameon=False,
    )
    return as_png(figure)


def histogram_plot(report: Report) -> bytes | None:
    rows = phrases.histogram_rows(report)
    if not rows:
        return None
    figure = new_figure(11, 2.6)
    axes = figure.subplots()
    labels, counts = zip(*rows, strict=True)
    bars = axes.bar(labels, counts, color=PASSING, log=True, width=0.7)
    axes.bar_label(bars, [f"{n:,}" if n < 100_000 else f"{n:.1e}" for n in counts], fontsize=7)
    axes.set(xlabel="|error| in ULP", ylabel="elements", ylim=(0.5, max(counts) * 8))
    axes.set_xlim(-0.7, max(len(rows), 8) - 0.3)
    axes.tick_params("x", labelrotation=45 if len(rows) > 10 else 0, labelsize=8)
    return as_png(figure)


def _points(report: Report) -> tuple[Array, Array, Array]:
    """Inputs, error sizes and which failed. A sweep has each binade's worst, at its middle."""
    fmt = report.conditions.storage
    if report.points is not None:
        x, error, failed = report.points
    else:
        ends = [binade_ends(binade, fmt) for binade in report.binades]
        x = fmt.from_bits([(low + high) // 2 for low, high in ends])  # both have one sign
        error, failed = np.array(list(report.binades.values())), np.zeros(x.size, bool)
        # A range of NaNs or infinities has no finite error, and so no binade's worst.
        for each in (each for verdict in report.rules.values() for each in verdict.ranges):
            if each.kind.startswith(("unexpected-", "missing-")):
                first, last = fmt.rank(fmt.from_bits([each.first, each.last])).tolist()
                ranks = [first + (last - first) * step // 99 for step in range(100)]
                x = np.concatenate([x, fmt.unrank(ranks)])
                error, failed = np.append(error, [np.nan] * 100), np.append(failed, [True] * 100)
    cases = [case for verdict in report.rules.values() for case in verdict.worst]
    if not report.conditions.has_true_value:
        cases = []
    x = np.concatenate([x, fmt.from_bits([case.inputs[0] for case in cases])])
    error = np.concatenate([error, [np.nan if case.ulp is None else case.ulp for case in cases]])
    failed = np.concatenate([failed, np.ones(len(cases), bool)])
    shown = ~fmt.is_nan(x)
    return x[shown], np.fmin(np.abs(error[shown]), _CEILING), failed[shown]


def _draw(
    axes: Any, report: Report, points: tuple[Array, Array, Array], grid: Array, place: Any
) -> None:
    x, size, failed = points
    others = "worst in a binade" if report.points is None else "passes"
    dot = 2 if x.size > 2000 else 5
    for mask, colour, label in ((~failed, PASSING, others), (failed, FAILING, "fails")):
        if mask.any():
            rare = mask.sum() < 100
            axes.plot(
                place(x[mask]),
                size[mask],
                ".",
                color=colour,
                markersize=8 if rare else dot,
                markeredgewidth=0,
                label=label,
            )
    _draw_bounds(axes, report, grid, place)


def _draw_bounds(
    axes: Any, report: Report, grid: Array, place: Any, signs: tuple[int, ...] = (1,)
) -> None:
    for (name, bound), colour in zip(_bounds(report, grid), _BOUNDS, strict=False):
        for sign in signs:
            label = f"allowed by {name}" if sign > 0 else None
            axes.plot(place(grid), sign * bound, color=colour, linewidth=1.2, label=label)
    axes.grid(color="#e4e4e4")


def _bounds(report: Report, x: Array) -> Iterator[tuple[str, Array]]:
    """Each rule's largest accepted error in ULP; NaN where it promises nothing."""
    conditions = report.conditions
    if conditions.op.arity > 1:
        return  # x alone does not fix it
    truth = true_values(conditions.op, [x], conditions.output)
    for rule in report.applied:
        if isinstance(rule, Tolerance):
            allowance = rule.allowance(conditions, [x], truth)
            radius = allowance.radius(truth.value, conditions.output)
            for end in allowance.span or ():
                radius = np.maximum(radius, np.abs(end - truth.value))
            ulps = np.clip(radius / truth.ulp, 0.5, _CEILING)
            yield rule.name, np.where(np.isfinite(truth.value) & truth.known, ulps, np.nan)


def _label_ranks(axes: Any, fmt: Format, grid: Array) -> None:
    ends = widen(grid[[0, -1]])
    reach = int(np.log10(fmt.largest) * 0.55)
    sizes = [10.0**-reach, 1.0, 10.0**reach, np.inf if fmt.has_infinity else fmt.largest]
    values = np.array([*(-size for size in sizes), 0.0, *sizes] if fmt.is_float else [])
    values = values[(values >= ends[0]) & ((values <= ends[1]) | (ends[1] > fmt.largest / 4))]
    ticks = (
        narrow(values, fmt) if values.size >= 3 else grid[np.linspace(0, -1 + _GRID, 5, dtype=int)]
    )
    labels = values if values.size >= 3 else widen(ticks)
    axes.set_xticks(fmt.rank(ticks).astype(np.float64), [f"{value:.4g}" for value in labels])
