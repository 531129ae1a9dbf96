"""DOTA and CODrone: rows of x1 y1 x2 y2 x3 y3 x4 y4 name [difficulty]. Each becomes its enclosing upright box."""

from aqfnet_d2.datasets.readers.labels import Label, enclosing


def parse(line: str, number: int) -> Label | None:
    if line.startswith(("imagesource", "gsd", "acquisition")):
        return None
    words = line.split()
    try:
        corners = enclosing([float(word) for word in words[:8]]) if len(words) > 8 else None
    except ValueError:
        corners = None
    if corners is None:
        raise ValueError("expected eight coordinates and a class name")
    name = " ".join(words[8:-1] if len(words) > 9 and words[-1].isdigit() else words[8:])
    return Label(corners, None if name == "ignored" else name, number)
