"""GTN's `cuda` module, for a library that has no CUDA."""

from typing import NoReturn

from gtnpy.device import CudaError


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
