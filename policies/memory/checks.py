"""PYDPL_DEBUG's check of pointers. A foreign one often works by accident, so only the driver's word counts."""

from collections.abc import Iterable

from ..support import settings
from ..support.errors import AccessError
from .buffer import Buffer
from .device_place import DevicePlace


def check_pointers(place: DevicePlace, buffers: Iterable[Buffer]) -> None:
    if not settings.debug():
        return
    for buffer in buffers:
        if buffer.size and not (place.reaches(buffer) and place.recognises(buffer.address)):
            raise AccessError(
                f"PYDPL_DEBUG: {buffer.label}, said to be on {buffer.place}, was about to be used on {place}, "
                f"which does not own address {buffer.address:#x}. For a raw address, check the policy given with it."
            )
