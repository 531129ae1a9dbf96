"""The one door for pictures: photos, rasters, video and radiometric files. Nothing here imports PyTorch."""

from .frame import Frame, Image, open_frame, read_picture
from .header import IMAGE_SUFFIXES, Header, read_header
from .tone import to_picture

__all__ = ["IMAGE_SUFFIXES", "Frame", "Header", "Image", "open_frame", "read_header", "read_picture", "to_picture"]
