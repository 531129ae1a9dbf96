"""VisDrone2019-DET as downloaded: rows of x,y,w,h,score,category,truncation,occlusion."""

from aqfnet_d2.datasets.readers.labels import Label, enclosing

CLASSES = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
CLASS_IDS = {name: index for index, name in enumerate(CLASSES, 1)}
_NAME_OF: dict[float, str | None] = {0: None, **dict(enumerate(CLASSES, 1))}
_SEPARATORS = str.maketrans(',;"', "   ")  # As the download has them, and as spreadsheets save them.
_OTHERS = 11  # Never scored, and it shields nothing.


def parse(line: str, number: int) -> Label | None:
    try:
        x, y, width, height, _, category, _, _ = map(float, line.translate(_SEPARATORS).split())
    except ValueError:
        raise ValueError("expected x,y,w,h,score,category,truncation,occlusion") from None
    if category == _OTHERS:
        return None
    if category not in _NAME_OF:
        raise ValueError("the category must be 0 to 11")
    return Label(enclosing((x, y, x + width, y + height)), _NAME_OF[category], number)
