"""Depthwise convolution of channels-last maps at stride 1. A program works on a tile of pixels × channels."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = {"PIXELS": 64, "CHANNELS": 64}
_TILES_A_SUM = 32


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    result, taps = torch.empty_like(x), weight.flatten(1).T.contiguous()
    with torch.cuda.device_of(x):
        _convolve[_tiles(x)](x, taps, bias, result, *_sizes(x, weight, dilation), **_TILE)
    return result


def weight_gradient(x: Tensor, weight: Tensor, gradient: Tensor, dilation: int) -> Tensor:
    (along_pixels, along_channels), taps = _tiles(x), weight[0].numel()
    sums = x.new_empty(triton.cdiv(along_pixels, _TILES_A_SUM), taps, len(weight), dtype=torch.float32)
    with torch.cuda.device_of(x):
        grid = (len(sums) * taps, along_channels)
        _correlate[grid](x, gradient, sums, *_sizes(x, weight, dilation), **_TILE, TILES=_TILES_A_SUM)
    return sums.sum(0).T.reshape(weight.shape).to(weight.dtype)


def _tiles(x: Tensor) -> tuple[int, int]:
    return triton.cdiv(x.numel() // x.shape[1], _TILE["PIXELS"]), triton.cdiv(x.shape[1], _TILE["CHANNELS"])


def _sizes(x: Tensor, weight: Tensor, dilation: int) -> tuple[int, ...]:
    batch, channels, height, width = x.shape
    return batch * height * width, height, width, channels, *weight.shape[2:], dilation


@triton.jit
def _neighbours(tile, present, row, column, down, across, height, width, C):
    """The values that lie (down, across) from those that `tile` points to, and 0 beyond the map's edge."""
    inside = (row + down >= 0) & (row + down < height) & (column + across >= 0) & (column + across < width)
    return tl.load(tile + (down * width + across) * C, present & inside, 0).to(tl.float32)


@triton.jit
def _convolve(
    x, taps, bias, result, pixels, height, width,
    C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DILATION: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    places, present = pixel.to(tl.int64) * C + channel, (pixel < pixels) & (channel < C)
    row, column = pixel // width % height, pixel % width

    total = tl.zeros((PIXELS, CHANNELS), tl.float32)
    if bias is not None:
        total += tl.load(bias + channel, channel < C).to(tl.float32)
    for i in range(ROWS):
        for j in tl.static_range(COLUMNS):
            down, across = (i - ROWS // 2) * DILATION, (j - COLUMNS // 2) * DILATION
            tap = tl.load(taps + (i * COLUMNS + j) * C + channel, channel < C).to(tl.float32)
            total += tap * _neighbours(x + places, present, row, column, down, across, height, width, C)
    tl.store(result + places, total, present)


@triton.jit
def _correlate(
    x, gradient, sums, pixels, height, width,
    C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DILATION: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    """One tap's gradient over TILES tiles. The taps of one stretch run side by side, and so share the cache."""
    stretch, tap = tl.program_id(0) // (ROWS * COLUMNS), tl.program_id(0) % (ROWS * COLUMNS)
    down, across = (tap // COLUMNS - ROWS // 2) * DILATION, (tap % COLUMNS - COLUMNS // 2) * DILATION
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]

    total = tl.zeros((PIXELS, CHANNELS), tl.float32)
    for tile in range(TILES):
        pixel = (stretch * TILES + tile) * PIXELS + tl.arange(0, PIXELS)[:, None]
        places, present = pixel.to(tl.int64) * C + channel, (pixel < pixels) & (channel < C)
        seen = _neighbours(x + places, present, pixel // width % height, pixel % width, down, across, height, width, C)
        total += seen * tl.load(gradient + places, present, 0).to(tl.float32)
    tl.store(sums + tl.program_id(0) * C + channel, tl.sum(total, 0, keep_dims=True), channel < C)
