"""The examples of the README and the manual. The how-tos run in `test_how_tos.py`."""

import pytest

from meta_pomdp_baselines.cli import cli
from tests.docs.pages import HOW_TOS, PAGES, ROOT, commands, fenced, run


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if any(fenced(page, "python")) and page.parent != HOW_TOS])
def test_the_python_examples_run(page):
    run(page)


@each([page for page in PAGES if any(commands(page))])
def test_the_commands_have_the_flags_shown(page):
    for name, *arguments in commands(page):
        cli.get_command(None, name).make_context(name, arguments)


@pytest.mark.parametrize(
    ("example", "error"),
    [("x + undefined", NameError), (">>> x + 1\n3", AssertionError)],
    ids=["script", "doctest"],
)
def test_a_wrong_example_fails_and_names_its_line(tmp_path, example, error):
    page = tmp_path / "page.md"
    page.write_text(f"```python\n>>> x = 1\n```\n\n```python\n{example}\n```\n")
    with pytest.raises(error) as failure:
        run(page)
    assert 'page.md", line 6' in str(failure.getrepr(style="native"))
