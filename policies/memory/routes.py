"""Chooses how data gets from one place to another, and says why."""

from typing import NamedTuple

from .buffer import Buffer
from .device_place import DevicePlace
from .place import HOST, Place


class Route(NamedTuple):
    name: str
    reason: str


def route_between(source: Place, source_kind: str, target: Place, target_kind: str) -> Route:
    """Return the route from memory of one kind in `source` to memory of another in `target`."""
    if source is target:
        return Route("direct", "both are the same place")
    if source_kind != "device" and (target is HOST or source.context == target.context):
        return Route("direct", f"{target} can use {source_kind} memory of {source}")
    if not isinstance(source, DevicePlace) or not isinstance(target, DevicePlace):
        return Route("copy", "one is the host and the other a device")
    if source.device.backend != target.device.backend:
        return Route("host", "they belong to different back ends")
    if source_kind != "device" or target_kind != "device":
        return Route("host", "host and shared memory belong to one context")
    refusal = target.peer_refusal(source)
    return Route("peer", "the driver copies between them") if refusal is None else Route("host", refusal)


def route_of(source: Buffer, target: Buffer) -> Route:
    return route_between(source.place, source.kind, target.place, target.kind)
