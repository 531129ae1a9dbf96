"""The one type that carries boxes from the network to the writers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from detectron2.structures import Instances

_INSTANCE_FIELDS = ("pred_boxes", "scores", "pred_classes")


@dataclass(frozen=True)
class Detections:
    """One image's boxes. An array in `extra` has a row for each box, and follows the boxes wherever they go."""

    boxes: np.ndarray  # (N, 4) as x1, y1, x2, y2 in pixels
    scores: np.ndarray  # (N,)
    classes: np.ndarray  # (N,) from 0
    image_size: tuple[int, int] = (0, 0)  # Height and width.
    extra: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        extra = {name: values[rows] for name, values in self.extra.items()}
        return replace(self, boxes=self.boxes[rows], scores=self.scores[rows], classes=self.classes[rows], extra=extra)

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    def above(self, threshold: float) -> Self:
        return self[self.scores >= threshold]

    @classmethod
    def none(cls, image_size: tuple[int, int] = (0, 0)) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64), image_size)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, of which there must be one at least. The image size is the first's."""
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.classes for part in parts]),
            parts[0].image_size,
            {name: np.concatenate([part.extra[name] for part in parts]) for name in parts[0].extra},
        )

    @classmethod
    def from_instances(cls, instances: "Instances") -> Self:
        """Other fields that are tensors go into `extra`."""
        fields = instances.to("cpu").get_fields()
        others = {name: value for name, value in fields.items() if name not in _INSTANCE_FIELDS}
        return cls(
            fields["pred_boxes"].tensor.detach().double().numpy(),
            fields["scores"].detach().double().numpy(),
            fields["pred_classes"].numpy(),
            instances.image_size,
            {name: value.numpy(force=True) for name, value in others.items() if hasattr(value, "numpy")},
        )

    def to_instances(self) -> "Instances":
        import torch  # Here, so that reading labels and writing reports need neither library.
        from detectron2.structures import Boxes, Instances

        return Instances(
            self.image_size,
            pred_boxes=Boxes(torch.tensor(self.boxes, dtype=torch.float32)),
            scores=torch.tensor(self.scores, dtype=torch.float32),
            pred_classes=torch.tensor(self.classes),
            **{name: torch.tensor(values) for name, values in self.extra.items()},
        )
