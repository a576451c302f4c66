"""Reads the text files that users write or edit."""

from pathlib import Path

from meta_pomdp_wrappers.limits import check_bytes


def read_text(path: Path, limit: int, name: str | None = None) -> str:
    """Returns the text of a UTF-8 file of at most `limit` bytes, which errors call `name`."""
    name = name or str(path)
    check_bytes(name, path.stat().st_size, limit)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(None if path.is_file() else limit + 1)  # A pipe states no size.
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    check_bytes(name, len(text), limit)
    return text
