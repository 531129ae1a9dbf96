"""What a predictor must know about a model besides its weights. An ONNX file carries it as metadata."""

from dataclasses import dataclass

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.runtime.resize import Framing, network_size

METADATA_KEY = "aqfnet_d2"
ENCODED_PREFIX = "encoded_"  # In an ONNX file, names the tensors that pass from the encoder to the decoder.


@dataclass(frozen=True)
class ModelCard:
    class_names: list[str]
    class_ids: list[int]
    framing: Framing
    threshold: float | None
    frame_size: list[int] | None

    @classmethod
    def of(cls, model: AQFNet, checkpoint: Checkpoint, input_size: int | tuple[int, int] | None) -> "ModelCard":
        framing = model.framing if input_size is None else Framing(network_size(input_size))
        return cls(model.class_names, model.class_ids, framing, checkpoint.threshold, checkpoint.frame_size)

    def typical_input(self) -> tuple[int, int]:
        """The size at which the network sees a frame like those that it was trained on."""
        return self.framing(*(self.frame_size or self.framing.size))
