"""The device memory that pydpl holds."""

from pydpl.policies.execution import stream


def bytes_in_use(policy):
    """Leave out the scratch memory that each stream keeps for its next launches."""
    place = policy._queue.place
    if policy.device.backend == "host":
        return 0
    streams = [each for each in list(stream._streams) if each.place is place]
    slots = [each._slots.memory for each in streams if getattr(each, "_slots", None)]
    kept = [each.owner.block.nbytes for each in (*slots, *(each._scratch for each in streams)) if each is not None]
    assert max(kept, default=0) <= 2 * stream.MOST_BYTES_KEPT
    return sum(place.pool.used_bytes.values()) - sum(kept)
