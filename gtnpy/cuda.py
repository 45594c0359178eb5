"""GTN's `cuda` module: queries about CUDA, which gtnpy does not have."""

from typing import NoReturn

from gtnpy.device import CudaError

__all__ = ["device_count", "get_device", "is_available", "set_device", "synchronize"]


def is_available() -> bool:
    return False


def device_count() -> NoReturn:
    raise CudaError


def get_device() -> NoReturn:
    raise CudaError


def set_device(device: int) -> NoReturn:
    raise CudaError


def synchronize(device: int | None = None) -> NoReturn:
    raise CudaError
