"""GTN's `device` module: where a graph lives, which in gtnpy is always the CPU."""

import enum

from gtnpy.core.arguments import Count, checked

__all__ = ["CPU", "CUDA", "Device", "DeviceType"]


class CudaError(ValueError, RuntimeError):
    """CUDA was asked for. Programs written for GTN may expect either base class."""

    def __init__(self, message: str = "gtnpy runs on the CPU only; CUDA is not available") -> None:
        super().__init__(message)


class DeviceType(enum.IntEnum):
    """GTN's kinds of device. gtnpy's graphs are always on the `CPU`."""

    CPU = 0
    CUDA = 1


CPU = DeviceType.CPU
CUDA = DeviceType.CUDA


class Device:
    """Where a graph lives. Only `Device(CPU)` can hold one."""

    __slots__ = ("_index", "_type")

    @checked
    def __init__(self, type: DeviceType, index: Count | None = None) -> None:
        if type is CUDA and index is None:
            raise CudaError  # That means the current CUDA device, and there is none.
        self._type = type
        self._index = 0 if index is None else index

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Device):
            return NotImplemented
        return self._type == other._type and self._index == other._index

    def __repr__(self) -> str:
        return f"Device({self._type.name}, {self._index})"


def require_cpu(device: Device | None) -> None:
    if device is None or device._type is not CPU:
        raise CudaError
