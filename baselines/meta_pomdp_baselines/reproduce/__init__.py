"""The paper's eight figures, and five results of our own.

Each is one module with three functions. `run(out, **scale)` does the work and writes CSV files into
the folder `out`. From such a folder, `draw(results)` returns the picture and `table(results)` its
headline numbers as text.
"""

from importlib import import_module
from types import ModuleType

FIGURES = {
    **{str(number): f"figure{number}" for number in range(1, 9)},
    **{name: name for name in ("walking", "continuous", "tabular", "stress", "adversary")},
}


def figure_module(figure: str) -> ModuleType:
    """Returns the module for a name such as `8`, `figure8` or `tabular`."""
    name = FIGURES.get(figure.lower().removeprefix("figure"))
    if name is None:
        raise ValueError(f"there is no figure {figure!r}; choose one of {', '.join(FIGURES)}")
    return import_module(f"{__name__}.{name}")
