"""Every algorithm on random element types, layouts, places, options and sizes, against NumPy.

A test is one algorithm, policy and seed, so it repeats exactly. PYDPL_STRESS multiplies the seeds, and
PYDPL_STRESS_SEED sets the first.
"""

import inspect
import random

import check_folds  # noqa: F401
import check_keys  # noqa: F401
import check_moves  # noqa: F401
import check_orders  # noqa: F401
import pytest
from effort import STRESS, seeds
from trial import CHECKS, Trial

import pydpl as dpl
from pydpl.policies.memory import transfer

HOST_POLICIES = ("seq", "par", "unseq", "par_unseq", "par", "team")
SYCL_EVERY = 8 if STRESS == 1 else 4
"""Its compiler is slow, so each seed takes a share of the algorithms."""


def cases():
    for seed in seeds(1):
        for turn, name in enumerate(sorted(CHECKS), seed):
            policies = [HOST_POLICIES[turn % len(HOST_POLICIES)], "cuda", *["sycl"] * (turn % SYCL_EVERY == 0)]
            yield from ((name, policy, seed) for policy in policies)


def sizes(chance):
    """Yield tiny sizes, sizes beside what could be a tile or a block, and one of very many tiles."""
    yield from (chance.randrange(3), chance.randrange(3, 70))
    for most_bits in (10, 14, 16) if STRESS == 1 else (8, 10, 12, 13, 14, 15, 16, 18):
        odd = chance.choice([1, 1, 1, *range(3, 34, 2)])
        yield (odd << most_bits - odd.bit_length() + chance.randrange(2)) + chance.choice([-1, 0, 1])
    yield chance.randrange(130_000, 200_000 if STRESS == 1 else chance.choice([600_000, 600_000, 3_000_000]))


def homes_for(policy, named_place):
    """Return the places of operands, the policy's own first."""
    if policy.device.backend == "host":
        return [(policy, "device")]
    elsewhere = named_place("B" if policy.device.backend == "sycl" else "cuda2")
    own = [(policy, memory) for memory in ("device", "device", "device", "device", "shared", "host")]
    return [*own, (dpl.par, "device"), (dpl.par, "device"), (elsewhere, "device")]


@pytest.mark.parametrize(("name", "policy_name", "seed"), list(cases()))
def test_an_algorithm_agrees_with_its_oracle(named_policy, named_place, monkeypatch, name, policy_name, seed):
    policy, chance = named_policy(policy_name.replace("team", "par")), random.Random(f"{name} {seed}")
    homes = homes_for(policy, named_place)
    if policy_name == "team":
        policy = dpl.distributed_policy([policy, dpl.seq, dpl.unseq])
    elif chance.random() < 0.1:
        policy = dpl.par  # The host works on a device's memory too.
    if chance.random() < 0.5:
        monkeypatch.setattr(transfer, "CHUNK_BYTES", 256 << 10)
    # A call that comes again takes a shorter path, which has to see the new values.
    for repetition, n in [*((0, n) for n in sizes(chance)), *enumerate([chance.randrange(1, 300)] * 6, 1)]:
        trial = Trial(name, policy, homes, seed, n, repetition)
        try:
            CHECKS[name](trial)
        except Exception as error:
            error.add_note(f"{name} under {trial.policy}: {', '.join(trial.choices)}")
            raise


def test_every_algorithm_has_an_oracle():
    functions = {name: getattr(dpl, name) for name in dpl.__all__ if inspect.isfunction(getattr(dpl, name))}
    assert {*CHECKS, "record"} == {
        name for name, f in functions.items() if [*inspect.signature(f).parameters][:1] == ["policy"]
    }
