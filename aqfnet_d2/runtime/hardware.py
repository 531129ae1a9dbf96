"""Choosing the device and the number format."""

import platform

import torch

from aqfnet_d2.errors import InputError
from aqfnet_d2.runtime.private import cpu_has_bf16

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str | torch.device | None) -> torch.device:
    """None or "auto" is the GPU if there is one."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"device {name!r}: use cpu, cuda or cuda:N")
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r}: PyTorch sees {torch.cuda.device_count()} GPUs here")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """ "auto" is bf16 where the hardware has it; otherwise fp16 on a GPU and fp32 on a CPU."""
    if precision != "auto":
        if precision not in _DTYPES:
            raise InputError(f"precision {precision!r}: use auto, {', '.join(_DTYPES)}")
        return _DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if cpu_has_bf16() else torch.float32


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} CPU threads ({platform.machine()})"
