"""GTN's device names. Graphs live on the CPU, and asking for CUDA is an error."""

import enum

from gtnpy.core.arguments import Count, checked


class CudaError(ValueError, RuntimeError):
    """GTN raises one of these and tests for the other, so it is both."""

    def __init__(self, message: str = "gtnpy runs on the CPU only; CUDA is not available") -> None:
        super().__init__(message)


class DeviceType(enum.IntEnum):
    CPU = 0
    CUDA = 1


CPU, CUDA = DeviceType.CPU, DeviceType.CUDA


class Device:
    """Where a graph lives. Only `Device(CPU)` can hold one."""

    __slots__ = ("_index", "_type")

    @checked
    def __init__(self, type: DeviceType, index: Count | None = None) -> None:
        if type is CUDA and index is None:
            raise CudaError
        self._type, self._index = type, index or 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Device):
            return NotImplemented
        return (self._type, self._index) == (other._type, other._index)

    def __repr__(self) -> str:
        return f"Device({self._type.name}, {self._index})"


def require_cpu(device: Device | None) -> None:
    if device is None or device._type is not CPU:
        raise CudaError
