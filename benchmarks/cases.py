"""The cases, in groups. Within a group each is compared with the first, if that is a peer, on the same runtime."""

from typing import Any, NamedTuple


class Case(NamedTuple):
    title: str
    function: str  # In this package, as "module.name".
    options: dict[str, Any]

    @property
    def is_peer(self) -> bool:
        return self.title.startswith("D-FINE") or self.function.startswith("peers.")


def case(title: str, function: str, **options: Any) -> Case:
    return Case(title, function, options)


_PEER, _PAPERS = "D-FINE-M, transformers", "AQF-Net-M"
_MODELS = {"aqfnet_m": _PAPERS, "quick_m": "Our M", "quick_s": "Our S", "quick_n": "Our N"}


def beside_dfine(on_gpu: bool) -> list[tuple[str, Case]]:
    """The GPU check's table, with the cases that must compile last. On a CPU, only enough to try it."""
    models = {name: _MODELS[name] for name in (("aqfnet_m", "quick_m") if on_gpu else ("quick_n",))}
    rows = []
    for kind, function, batches in (("inference", "network", (4, 32)), ("training", "training", (8, 16))):
        for batch in batches if on_gpu else (2,):
            cases = [case(_PEER, f"peers.{function}", batch=batch)]
            cases += [case(title, f"ours.{function}", batch=batch, model=name) for name, title in models.items()]
            rows += [(f"{kind}, batch {batch}", each) for each in cases]
    return rows + [("inference, batch 4, compiled and graphed", each) for each in _compiled("network", 4) if on_gpu]


def _compiled(function: str, batch: int) -> list[Case]:
    titles = {"dfine_m": "D-FINE-M, our build", "aqfnet_m": _PAPERS}
    options = {"batch": batch, "compile": True}
    return [case(title, f"ours.{function}", model=name, **options) for name, title in titles.items()]


def groups(on_gpu: bool) -> dict[str, list[Case]]:
    peer, ours, files = _PEER, _PAPERS, 128 if on_gpu else 6
    table = {}
    for batch in (1, 4, 32) if on_gpu else (1,):
        table[f"inference in PyTorch, batch {batch}"] = [
            case(peer, "peers.network", batch=batch),
            *(case(title, "ours.network", batch=batch, model=name) for name, title in _MODELS.items()),
        ]
        if on_gpu:
            table[f"inference, batch {batch}, compiled and graphed"] = _compiled("network", batch)
    for runtime in () if on_gpu else ("openvino", "onnxruntime"):
        models = {"dfine_m": "D-FINE-M, our build"} | _MODELS
        table[f"inference on {runtime}"] = [
            case(title, "ours.exported", runtime=runtime, model=name) for name, title in models.items()
        ]
    table["inference at 1280 px"] = [
        case(peer, "peers.network", batch=1, side=1280),
        case(ours, "ours.network", batch=1, side=1280),
    ]
    table["JPEG files to boxes, in PyTorch"] = [
        case(peer, "peers.files_to_boxes", files=files),
        case("Predictor", "ours.files_to_boxes", files=files),
    ]
    table["predict on a folder, our N, loading included"] = [
        case(f"{runtime or 'by default'}{', with pictures' * pictures}", "ours.predict_command", **options)
        for runtime, pictures in (("pytorch", False), (None, False), (None, True))
        for options in [{"model": "quick_n", "runtime": runtime, "pictures": pictures}]
    ]
    table["one array to boxes"] = [
        case(peer, "peers.files_to_boxes", files=1, decoded=True),
        case("DefaultPredictor", "ours.default_predictor"),
    ]
    for batch in (8, 16) if on_gpu else (4,):
        table[f"training, batch {batch}"] = [
            case(peer, "peers.training", batch=batch),
            case(ours, "ours.training", batch=batch),
            *(case(_MODELS[name], "ours.training", batch=batch, model=name) for name in ("quick_m", "quick_n")),
        ]
        if on_gpu:
            table[f"training, batch {batch}, compiled and graphed"] = _compiled("training", batch)
    for boxes in (50, 500):
        table[f"matching and loss, {boxes} boxes"] = [
            case(peer, "peers.loss", boxes=boxes),
            case(ours, "ours.loss", boxes=boxes),
        ]
    table["loading, one worker"] = [
        case("torchvision", "peers.loading"),
        case("uncached", "ours.loading", cached=False),
        case("cached", "ours.loading", cached=True),
    ]
    table["scoring"] = [
        case("pycocotools", "peers.scoring"),
        case("COCO at 100 and 500", "ours.scoring", protocol="coco"),
        case("VisDrone", "ours.scoring", protocol="visdrone"),
        case("VisDrone, ten times the images", "ours.scoring", protocol="visdrone", images=5480),
    ]
    table["label files"] = [case(f"{count:,}", "ours.label_files", files=count) for count in (6471, 65_000)]
    return table
