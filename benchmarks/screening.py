"""A short run of size N under our recipe, scored on a held-out fifth of train. `aqfnet compare` reads its folder."""

import argparse
from dataclasses import replace

import numpy as np
from detectron2.config import LazyCall as L
from omegaconf import DictConfig

from aqfnet_d2 import modeling as M
from aqfnet_d2.console import reporting_errors, take_over_process
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.holdout import divide
from aqfnet_d2.engine import run
from aqfnet_d2.engine.config import apply_overrides, common_config
from aqfnet_d2.engine.defaults import DEFAULT_WEIGHTS
from aqfnet_d2.modeling.sizes import aqfnet, dfine, quick

_STEPS, _ONLY_AT_THE_END = 1000, 10**9
_ADDITIONS = ("fqsa", "lrea", "ccm", "pki")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.screening", description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--model", choices=["ours", "dfine", "paper"], default="ours")
    parser.add_argument("--add", action="append", choices=_ADDITIONS, default=[], help="one of the paper's, to ours")
    parser.add_argument("--images", type=int, help="train on only this many")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    args = parser.parse_args()
    take_over_process()
    with reporting_errors():
        whole = load_split(args.data, "train")
        train, held = divide(whole, np.random.default_rng(0).permutation(len(whole.records)) % 5 == 0)
        if args.images:
            train = replace(train, records=train.records[:: max(1, len(train.records) // args.images)][: args.images])
        cfg = common_config("hires_recipe")
        cfg.model = _ours(args.add) if args.model == "ours" else _at_our_size(args.model == "paper")
        cfg.train.update(init_checkpoint=DEFAULT_WEIGHTS["n"], max_iter=_STEPS, seed=0, log_period=100)
        cfg.train.update(eval_period=_ONLY_AT_THE_END, checkpoint_period=_ONLY_AT_THE_END)
        run(apply_overrides(cfg, [f"train.output_dir={args.out}", *args.overrides]), splits=(train, held))


def _ours(additions: list[str]) -> DictConfig:
    model = quick("n")
    width = {"channels": model.backbone.channels}
    if "fqsa" in additions:
        model.backbone.attention = L(M.FQSA)(**width)
    if "lrea" in additions:
        model.backbone.context = [L(M.LREA)(**width)] * 2
    if "ccm" in additions:
        ccm, cgfe = L(M.CCM)(**width, block=L(M.PKIBlock)(**width)), L(M.CGFE)(**width, levels=2)
        model.adaptive = L(M.AdaptiveQueries)(ccm=ccm, cgfe=cgfe, budgets=[model.num_queries] * 4)
    if "pki" in additions:
        model.decoder.block = L(M.PKIBlock)(**width)
    return model


def _at_our_size(is_papers: bool) -> DictConfig:
    """D-FINE or the paper's model, on our backbone, crops and number of queries."""
    model, ours = aqfnet("n") if is_papers else dfine("n"), quick("n")
    model.update({key: ours[key] for key in ("num_queries", "input_size", "native_scale", "pixel_mean", "pixel_std")})
    model.backbone.bottom_up.name = ours.backbone.bottom_up.name
    model.criterion.denoising.budget = ours.num_queries
    if is_papers:
        model.adaptive.budgets, model.criterion.level_bounds = [32, 35, 38, 43], [4, 8, 16]
    return model


if __name__ == "__main__":
    main()
