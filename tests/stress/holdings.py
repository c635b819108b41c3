"""The device memory that pydpl holds."""

from pydpl.policies.support.threads import MOST_THREADS


def bytes_in_use(policy):
    """Leave out what a GPU keeps for its next launches, which is one station for each that has run at once."""
    place = policy._queue.place
    if policy.device.backend == "host":
        return 0
    kept = []
    if policy.device.backend == "cuda":
        place.check_usable()
        assert not place.abandoned
        assert len(place.stations) <= 16 * MOST_THREADS
        kept = [each for station in place.stations for each in (station._mailbox, station._scratch) if each is not None]
    return sum(place.pool.used_bytes.values()) - sum(each.owner.block.nbytes for each in kept)
