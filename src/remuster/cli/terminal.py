"""stdout, with nothing imported that a quick `status` would have to wait for."""

import os
import sys


def wants_colours() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def width() -> int | None:
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def write_line(text: str, *, as_json: bool = False) -> None:
    """`text` has been made safe. JSON is UTF-8 in any locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8" if as_json else sys.stdout.encoding, "backslashreplace") + b"\n")
    sys.stdout.buffer.flush()
