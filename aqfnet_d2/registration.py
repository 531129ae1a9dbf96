"""Enters our model and data sets in Detectron2's registries, whether it is imported before this package or after."""

import warnings
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook


def register_with_detectron2() -> None:
    # fvcore scripts its losses as it is imported, which no user can change.
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is", FutureWarning, r"torch\.jit")
    register_post_import_hook(_add_model, "detectron2.modeling.meta_arch.build")
    register_post_import_hook(_add_data_sets, "detectron2.data.catalog")
    register_post_import_hook(_silence_telemetry, "detectron2.utils.file_io")


def _add_model(build: ModuleType) -> None:
    @build.META_ARCH_REGISTRY.register()
    def AQFNet(cfg: Any) -> Any:
        from aqfnet_d2.checkpoint.loading import model_for_yacs

        return model_for_yacs(cfg)


def _add_data_sets(_: ModuleType) -> None:
    from aqfnet_d2.datasets.builtin import register_builtin

    register_builtin()


def _silence_telemetry(file_io: ModuleType) -> None:
    file_io.PathManager.set_logging(False)  # iopath 0.1.9's fails, and prints a traceback.
