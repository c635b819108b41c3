"""A `Device` can be sent to another process."""

import copy
import pickle

import pytest

import pydpl as dpl


def test_a_device_round_trips(backend):
    returned = pickle.loads(pickle.dumps(backend.device))

    assert returned == backend.device == dpl.device_policy(returned).device


def test_another_process_finds_the_devices(sycl, run_script):
    source = "import pickle; print(*(each in dpl.devices() for each in pickle.loads(bytes.fromhex(sys.argv[1]))))"

    assert run_script(source, pickle.dumps([dpl.par.device, sycl.device]).hex()).stdout == "True True\n"


def test_a_sub_device_can_be_copied_but_not_pickled(named_place):
    device = named_place("part").device

    assert copy.copy(device) == copy.deepcopy(device) == device
    with pytest.raises(TypeError, match="sub-device"):
        pickle.dumps(device)
