"""Everything that the manual's API pages show."""

import inspect
import pkgutil
import re
from pathlib import Path

_PAGES = Path(__file__).parents[1] / "docs" / "api"


def public_callables():
    """Returns each public function and class by its dotted name."""
    found = {}
    for page in sorted(_PAGES.glob("*.md")):
        for name in re.findall(r"^::: (\S+)", page.read_text(encoding="utf-8"), re.MULTILINE):
            target = pkgutil.resolve_name(name)
            if not inspect.ismodule(target):
                found[name] = target
                continue
            own = [key for key, value in vars(target).items() if _is_defined_in(target, value)]
            for key in getattr(target, "__all__", own):
                found[f"{name}.{key}"] = getattr(target, key)
    return {
        name: value
        for name, value in found.items()
        if "._" not in name and (inspect.isfunction(value) or inspect.isclass(value))
    }


def _is_defined_in(module, value):
    return getattr(value, "__module__", None) == module.__name__
