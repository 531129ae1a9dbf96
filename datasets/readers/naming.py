"""What the names of folders and label files say: a role, such as "images"; a split; and whatever sets them apart."""

import re
from collections.abc import Collection
from functools import cache

IMAGE_WORDS = "jpegimages|images?|imgs?|photos?|pictures?|pics?|frames?|jpe?gs?|pngs?|tiffs?|图片|图像"
LABEL_WORDS = (
    "labeltxt|labelme|annfiles?|labels?|lbls?|annotations?|annots?|annos?|anns?|groundtruth|gts?|b?box(?:es)?|"
    "txts?|xmls?|jsons?|yolo|voc|pascal|coco|darknet|标签|标注"
)
_SPLIT_WORDS = {
    "train": "trainval|training|train|trn|训练集?",
    "val": "validation|validating|validate|valid|val|evaluation|eval|holdout|验证集?",
    "test": "testing|test|tst|测试集?",
}
_ROLE = re.compile(f"{IMAGE_WORDS}|{LABEL_WORDS}")
# Words that may stand beside a split's own without making the name mean something else.
_FILLER = re.compile(f"{_ROLE.pattern}|sets?|data(?:set)?|split|list|files?|instances|obj|vis|drone|det|dev|challenge")
_WORD = re.compile(r"JPEGImages|[Ll]abel(?:Txt|Me)|[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_RUN_TOGETHER = re.compile(f"({'|'.join(_SPLIT_WORDS.values())})({_FILLER.pattern})")


@cache
def words(name: str) -> tuple[str, ...]:
    """In lower case, with each split's word in its standard form: "ValidationSet2" is val, set, 2."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        is_whole = any(re.fullmatch(pattern, word) for pattern in _SPLIT_WORDS.values())
        found += together.groups() if not is_whole and (together := _RUN_TOGETHER.fullmatch(word)) else [word]
    return tuple(next((s for s, pattern in _SPLIT_WORDS.items() if re.fullmatch(pattern, w)), w) for w in found)


def is_role(word: str) -> bool:
    return bool(_ROLE.fullmatch(word))


def has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words(name))


@cache
def plain_split(name: str) -> str | None:
    """The split that a name plainly is, as in "val2017", "TestSet" or "instances_train"."""
    if words(name) == ("dev",):
        return "val"
    split, others = _split_and_others(name)
    return split if all(word.isdecimal() or _FILLER.fullmatch(word) for word in others) else None


def split_among(name: str, siblings: Collection[str]) -> str | None:
    """Like `plain_split`. But "solar_val" is a split too if a train split lies beside it, and "Val Verde" never is."""
    split, others = _split_and_others(name)
    if plain_split(name) or split is None:
        return plain_split(name)
    beside = [(other, rest) for other, rest in map(_split_and_others, siblings) if other not in (None, split)]
    has_twin = any(rest == others for _, rest in beside)
    has_counterpart = any("train" in (split, other) for other, _ in beside)
    return split if has_twin or (has_counterpart and " " not in name) else None


def mentioned_split(name: str) -> str | None:
    return _split_and_others(name)[0]


@cache
def _split_and_others(name: str) -> tuple[str | None, tuple[str, ...]]:
    named = [word for word in words(name) if word in _SPLIT_WORDS]
    split = "train" if named == ["train", "val"] else named[0] if len(set(named)) == 1 else None
    return split, tuple(word for word in words(name) if word not in _SPLIT_WORDS)
