"""The cases, in groups. Within a group each is compared with the first, if that is a peer."""

from typing import Any, NamedTuple


class Case(NamedTuple):
    title: str
    function: str  # In this package, as "module.name".
    options: dict[str, Any]


def case(title: str, function: str, **options: Any) -> Case:
    return Case(title, function, options)


def groups(on_gpu: bool) -> dict[str, list[Case]]:
    peer, ours, files = "D-FINE-M, transformers", "AQF-Net-M", 128 if on_gpu else 6
    table = {}
    for batch in (1, 4, 32) if on_gpu else (1,):
        table[f"inference, batch {batch}"] = [
            case(peer, "peers.network", batch=batch),
            case(ours, "ours.network", batch=batch),
            *[case(f"{ours}, compiled", "ours.network", batch=batch, compile=True)] * on_gpu,
            *(case(f"AQF-Net-{size}", "ours.network", batch=batch, model=f"aqfnet_{size.lower()}") for size in "SN"),
        ]
    if not on_gpu:
        table["inference, batch 1"] += [
            case(f"{title}, {runtime}", "ours.exported", runtime=runtime, model=model)
            for runtime in ("onnxruntime", "openvino")
            for title, model in ((ours, "aqfnet_m"), ("D-FINE-M", "dfine_m"))
        ]
    table["inference at 1280 px"] = [
        case(peer, "peers.network", batch=1, side=1280),
        case(ours, "ours.network", batch=1, side=1280),
    ]
    table["JPEG files to boxes"] = [
        case(peer, "peers.files_to_boxes", files=files),
        case("Predictor", "ours.files_to_boxes", files=files),
        case("aqfnet predict, no pictures", "ours.predict_command", files=files, pictures=False),
        case("aqfnet predict", "ours.predict_command", files=files, pictures=True),
    ]
    table["one array to boxes"] = [
        case(peer, "peers.files_to_boxes", files=1, decoded=True),
        case("DefaultPredictor", "ours.default_predictor"),
    ]
    for batch in (8, 16) if on_gpu else (4,):
        table[f"training, batch {batch}"] = [
            case(peer, "peers.training", batch=batch),
            case(ours, "ours.training", batch=batch),
            *[case(f"{ours}, compiled", "ours.training", batch=batch, compile=True)] * on_gpu,
            case("AQF-Net-S", "ours.training", batch=batch, model="aqfnet_s"),
        ]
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
    table["survey merging"] = [case(f"{n:,} sightings", "ours.survey_merging", sightings=n) for n in (10**4, 10**5)]
    return table
