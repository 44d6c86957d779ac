"""The Lua scripts, and the form in which they take a lifetime."""

import math
from importlib.resources import files


def script(*names: str) -> bytes:
    """Join Lua files without comments or indentation, since EVAL sends the text every time."""
    folder = files("ctxbudget.store.redis") / "lua"
    texts = [(folder / f"{name}.lua").read_bytes() for name in names]
    lines = (line.strip() for text in texts for line in text.splitlines())
    return b"\n".join(line for line in lines if line and not line.startswith(b"--"))


def milliseconds(ttl: float) -> int:
    return max(1, math.ceil(ttl * 1000))
