import logging
import os

import pytest
from helpers import QUICK_CONFIG, TINY_CONFIG, stirred, tiny_model
from hypothesis import settings

from aqfnet_d2 import save_model
from aqfnet_d2.engine import main
from aqfnet_d2.synthetic.scenes import write_scenes

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

AWKWARD_NAMES = ["热斑", "<b>a,b</b>", "=1+1 ${x}"]


@pytest.fixture(autouse=True)
def plain_logging():
    """Commands take the package's logger over; each test gets it back, so that `caplog` works."""
    logger = logging.getLogger("aqfnet_d2")
    logger.handlers, logger.propagate = [logging.NullHandler()], True
    logger.setLevel(logging.INFO)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_scenes(folder / "train", 12, 128, seed=0)
    write_scenes(folder / "val", 5, 128, seed=1)
    return folder


@pytest.fixture(scope="session")
def train_arguments(scenes):
    def arguments(out, *overrides, flags=(), config=TINY_CONFIG):
        data = [f"dataloader.train.dataset={scenes}", f"train.output_dir={out}"]
        return ["--config-file", str(config), *flags, *data, *overrides]

    return arguments


@pytest.fixture(scope="session")
def finished_run(train_arguments, tmp_path_factory):
    """Nine steps, with the augmentation switch after six."""
    out = tmp_path_factory.mktemp("run")
    main(train_arguments(out))
    return out


@pytest.fixture(scope="session")
def quick_run(train_arguments, tmp_path_factory):
    """Our own model, trained on the synthetic scenes for long enough to find their objects."""
    out = tmp_path_factory.mktemp("quick")
    length = ["train.max_iter=400", "train.eval_period=400", "train.checkpoint_period=400", "train.log_period=50"]
    main(train_arguments(out, *length, "optimizer.lr=4e-3", "optimizer.backbone_lr=4e-3", config=QUICK_CONFIG))
    return out


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A checkpoint of random weights, with class names that markup, spreadsheets and OmegaConf could trip on."""
    path = tmp_path_factory.mktemp("weights") / "model.pth"
    save_model(stirred(tiny_model(classes=AWKWARD_NAMES)), path, threshold=0.02)
    return path


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node, error):
    """xdist does not say how a worker died, and native code can end one without a word."""
    if error:
        print(f"\n{node.gateway.id} ended with status {node.gateway._io.popen.poll()}")
