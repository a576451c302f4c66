"""Draws panels of estimates, and heat maps. Importing this module loads Matplotlib."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Container, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers._utils.display import series_style
from meta_pomdp_wrappers.evaluation.estimates import CONFIDENCE, Estimate, Kind
from meta_pomdp_wrappers.stress.records import Axis

Styles = dict[str, dict[str, Any]]

# The fraction of a panel's height, at its foot, that is set aside for -inf.
_STRIP = 0.12
# The height of a row in inches, by its style.
_HEIGHTS = {"bars": 3.1, "curve": 2.4, "difference": 1.6}
_MOST_TICKS = 5


class Marker(NamedTuple):
    """One estimate of one series. `x` is a number on a curve, or a group's `(key, label)`."""

    series: str
    x: Any
    estimate: Estimate


class Panel(NamedTuple):
    """One pair of axes. It is left out if it has no points.

    Attributes:
        style: `bars` draws each interval as a bar. `curve` joins them into a band, and shares its
            axis with the curves that have its `ylabel`. `difference` does so in a lower panel, with
            a line at 0.
        dotted: A second curve for each series, without intervals.
    """

    points: list[Marker]
    title: str
    xlabel: str
    ylabel: str = "return"
    style: Literal["bars", "curve", "difference"] = "bars"
    dotted: Sequence[Marker] = ()


def draw(
    rows: list[list[Panel]],
    title: str,
    remark: str,
    series: Mapping[str, str],
    dashed: Container[str],
) -> Figure:
    """Returns a figure of these panels, with one legend, in which `series` gives the labels."""
    styles = {name: _style(index, name in dashed) for index, name in enumerate(series)}
    rows = [shown for row in rows if (shown := [panel for panel in row if panel.points])]
    heights = [_HEIGHTS[row[0].style] for row in rows]
    figure = Figure(figsize=(12, 1.3 + sum(heights)), layout="constrained")
    columns = max((len(row) for row in rows if row[0].style != "bars"), default=1)
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    first: dict[str, Axes] = {}
    for index, row in enumerate(rows):
        has_bars = row[0].style == "bars"
        own = grid[index, :].subgridspec(1, len(row)) if has_bars else None
        for column, panel in enumerate(row):
            axes = figure.add_subplot(
                own[column] if own else grid[index, column],
                sharey=None if has_bars else first.get(panel.ylabel),
            )
            if has_bars:
                _draw_bars(axes, panel, styles)
            else:
                first.setdefault(panel.ylabel, axes)
                _draw_curves(axes, panel, styles, is_leftmost=column == 0)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", color="0.92")
    handles = [Line2D([], [], **style) for style in styles.values()]
    across = 5 if max(map(len, series.values())) <= 26 else 3
    legend = figure.legend(
        handles, ["name"] * len(series), loc="outside lower center", ncols=across, frameon=False
    )
    # Set afterwards, since a legend drops a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), series.values(), strict=True):
        text.set_text(textwrap.fill(name, 36))
    key = f"Bands and bars are {CONFIDENCE:.0%} intervals. "
    if any(_is_hollow(point.estimate) for row in rows for panel in row for point in panel.points):
        key += "Hollow markers estimate a bound or are censored. "
    figure.suptitle(f"{title}\n{textwrap.fill(key + remark, 140)}", fontsize=11)
    return _as_plain_text(figure)


def draw_heat_maps(
    means: Mapping[str, FloatArray],
    levels: Mapping[str, list[float]],
    axes: Mapping[str, Axis],
    title: str,
) -> Figure:
    """Returns a heat map for each array, on one scale. Its first index runs along x."""
    columns = min(len(means), 3)
    rows = math.ceil(len(means) / columns)
    figure = Figure(figsize=(max(1.4 + 4 * columns, 6.5), 0.7 + 3.8 * rows), layout="constrained")
    scale = Normalize()
    scale.autoscale(np.ma.masked_invalid(list(means.values())))
    x, y = levels.values()
    meanings = {key: axes[key].meaning for key in levels}
    xlabel, ylabel = (text if key in text else f"{key} ({text})" for key, text in meanings.items())
    for index, (name, values) in enumerate(means.items(), start=1):
        panel = figure.add_subplot(rows, columns, index)
        mesh = panel.pcolormesh(x, y, values.T, norm=scale, shading="nearest")
        panel.set(xlabel=xlabel, ylabel=ylabel, xlim=panel.get_xlim(), ylim=panel.get_ylim())
        panel.set_title(name, fontsize=10)
        across, up = np.unravel_index(values.argmin(), values.shape)
        panel.plot(x[across], y[up], "X", color="white", markeredgecolor="black", markersize=9)
        unchanged = np.array([axes[key].unchanged for key in levels], float)
        if np.isfinite(unchanged).all():
            panel.plot(*unchanged, "o", color="white", markeredgecolor="black")
    figure.colorbar(mesh, ax=figure.axes, label="mean return")
    key = "The cross marks the worst cell, and the dot the unchanged task."
    figure.suptitle(f"{textwrap.fill(title, 30 + 40 * columns)}\n{key}", fontsize=10)
    return _as_plain_text(figure)


def _as_plain_text(figure: Figure) -> Figure:
    """Keeps Matplotlib from reading a user's label as mathematics."""
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure


def _draw_curves(axes: Axes, panel: Panel, styles: Styles, is_leftmost: bool) -> None:
    for name, style in styles.items():
        if points := [point for point in panel.points if point.series == name]:
            x, value, low, high = np.transpose(
                [(p.x, p.estimate.value, p.estimate.low, p.estimate.high) for p in points]
            )
            face = "white" if any(_is_hollow(point.estimate) for point in points) else None
            (line,) = axes.plot(x, value, markerfacecolor=face, **style)
            line.set_markersize(4)
            # A mean of equal values has no interval, which must not tear a gap in the band.
            low, high = np.fmin(low, value), np.fmax(high, value)
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0.6)
        if dotted := [(p.x, p.estimate.value) for p in panel.dotted if p.series == name]:
            axes.plot(*np.transpose(dotted), color=style["color"], linestyle=":", linewidth=1.2)
    if panel.style == "difference":
        axes.axhline(0, color="0.3", linewidth=0.8)
    if len(ticks := sorted({point.x for point in panel.points})) <= _MOST_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.tick_params(labelleft=is_leftmost, labelsize=9)
    axes.set_xlabel(textwrap.fill(panel.xlabel, 32), fontsize=9)
    axes.set_ylabel(textwrap.fill(panel.ylabel, 18) * is_leftmost)
    axes.set_title(panel.title, fontsize=10)


def _is_hollow(estimate: Estimate) -> bool:
    return estimate.kind not in (Kind.ESTIMATE, Kind.EXACT)


def _draw_bars(axes: Axes, panel: Panel, styles: Styles) -> None:
    points = panel.points
    names = [name for name in styles if any(point.series == name for point in points)]
    # The series are spread over a span of 1 around each x, so that none hides another.
    places = np.array([names.index(point.series) for point in points])
    shifts = (places - (len(names) - 1) / 2) / max(len(names), 3)
    values = np.array([point.estimate.value for point in points])
    if isinstance(points[0].x, tuple):
        positions = _place_groups(axes, [point.x for point in points], shifts)
    else:
        positions = _place_numbers(axes, np.array([point.x for point in points]), shifts)
        finite = np.where(np.isfinite(values), values, np.nan)
        for place, name in enumerate(names):
            (line,) = axes.plot(positions[places == place], finite[places == place], **styles[name])
            line.set_marker("")
    for x, (name, _, estimate) in zip(positions, points, strict=True):
        style: dict[str, Any] = styles[name] | {"linestyle": "none", "zorder": 3}
        if _is_hollow(estimate):
            style["markerfacecolor"] = "white"
        if math.isfinite(estimate.value):
            axes.plot([x, x], [estimate.low, estimate.high], color=style["color"], linewidth=1.2)
            axes.plot(x, estimate.value, **style)
        elif estimate.value < 0:
            axes.plot(x, _STRIP / 2, transform=axes.get_xaxis_transform(), **style)
    title = panel.title
    if unknown := dict.fromkeys(p.series for p in points if p.estimate.kind == Kind.UNKNOWN):
        title += "\n" + textwrap.fill(f"(unknown for {', '.join(unknown)})", 45)
    axes.set(xlabel=panel.xlabel, ylabel=panel.ylabel)
    axes.set_title(title, fontsize=10)
    if not np.isfinite(values).any():
        axes.set_yticks([])
    if np.isneginf(values).any():
        _set_aside_strip(axes)


def _place_groups(axes: Axes, keys: list[tuple[Any, str]], shifts: FloatArray) -> FloatArray:
    groups = list(dict.fromkeys(keys))
    axes.set_xticks(range(len(groups)), [textwrap.fill(label, 16) for _, label in groups])
    axes.set_xlim(-0.5, len(groups) - 0.5)
    for border in range(1, len(groups)):
        axes.axvline(border - 0.5, color="0.92", linewidth=0.8, zorder=0)
    return np.array([groups.index(key) for key in keys]) + 0.7 * shifts


def _place_numbers(axes: Axes, numbers: FloatArray, shifts: FloatArray) -> FloatArray:
    """Uses a log axis, unless one of the numbers is 0."""
    ticks = np.unique(numbers)
    if ticks[0] > 0:
        axes.set_xscale("log")
        axes.minorticks_off()
        gap = np.diff(np.log(ticks)).min(initial=math.log(2))
        positions = numbers * np.exp(0.3 * gap * shifts)
        axes.set_xlim(ticks[0] * math.exp(-gap / 2), ticks[-1] * math.exp(gap / 2))
    else:
        gap = np.diff(ticks).min(initial=max(ticks[-1], 1e-9))
        positions = numbers + 0.3 * gap * shifts
        axes.set_xlim(-gap / 2, ticks[-1] + gap / 2)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    return positions


def _set_aside_strip(axes: Axes) -> None:
    """Puts `-inf` below a break in the axis, where it cannot pass for a low finite score."""
    low, high = axes.get_ylim()
    ticks = [tick for tick in axes.get_yticks() if low <= tick <= high]
    bottom = high - (high - low) / (1 - _STRIP)
    labels = [f"{round(tick, 10):.8g}".replace("-", "\N{MINUS SIGN}") for tick in ticks]
    axes.set_yticks([(bottom + low) / 2, *ticks], ["\N{MINUS SIGN}\N{INFINITY}", *labels])
    axes.axhspan(bottom, low, color="0.92", zorder=0)
    axes.axhline(low, color="0.4", linewidth=0.8, linestyle=":")
    axes.set_ylim(bottom, high)


def _style(index: int, is_dashed: bool) -> dict[str, Any]:
    if is_dashed:
        return {**series_style(index), "linestyle": "--", "linewidth": 1.0, "markersize": 4.5}
    return {**series_style(index), "linestyle": "-", "linewidth": 1.8, "markersize": 6}
