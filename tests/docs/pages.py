"""Finds and runs the examples of a Markdown page."""

import doctest
import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
HOW_TOS = ROOT / "docs" / "how-to"

# An example that holds one of these is compiled and not run.
NOT_RUN = (
    "SLURMCluster(",  # It needs a Slurm cluster.
    # These are not among our dependencies. `python -m benchmarks.libraries` runs their examples.
    "from skrl",
    "from tianshou",
    "from torchrl",
    "gymnasium_robotics:",  # Nor is this, and `python -m benchmarks.point_maze` runs its example.
)


def fenced(page, language):
    """Yields each block in that language, with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(rf"^( *)```{language}\n(.*?)^\1```$", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, block.start(2)), textwrap.dedent(block[2])


def run(page):
    """Runs a page's examples in order, and returns the names that they define."""
    names = {"__name__": "__main__"}
    for line, source in fenced(page, "python"):
        if source.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(source, names, page.name, str(page), line)
            failures = []
            doctest.DocTestRunner(verbose=False).run(
                session, out=failures.append, clear_globs=False
            )
            assert not failures, "".join(failures)
            names = session.globs
        else:
            # The blank lines make a traceback point into the page.
            code = compile("\n" * line + source, page, "exec")
            if not any(mark in source for mark in NOT_RUN):
                exec(code, names)
    return names


def commands(page):
    """Yields the arguments of each `meta-pomdp` command on a page."""
    for _, block in fenced(page, "console"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.removeprefix("$ ").startswith("meta-pomdp "):
                yield shlex.split(line.removeprefix("$ "), comments=True)[1:]
