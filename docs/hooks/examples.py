"""A Griffe extension that shows the doctests of our docstrings as code."""

import re
from typing import Any

import griffe


class ExampleSections(griffe.Extension):
    """Renames `Example:`, which Griffe reads as prose, to `Examples:`."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub("(?m)^Example:$", "Examples:", obj.docstring.value)
