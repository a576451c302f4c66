"""Colours and markers for plots, which stay apart for colour-blind readers."""

# Okabe and Ito's colours, less the yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")


def series_style(index: int) -> dict[str, str]:
    """Returns Matplotlib's `color` and `marker` for a series. The first 56 pairs all differ."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}
