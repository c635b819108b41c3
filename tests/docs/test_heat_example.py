"""The heat equation passes its own check, that check can fail, and its picture can be read."""

import numpy as np
import pytest
from programs import example


def test_the_heat_equation_agrees_with_numpy(backend, tmp_path, capsys):
    example("heat_equation").main(backend, "40", "9", tmp_path / "heat.png")

    assert f"9 steps on {backend.device.id}: " in capsys.readouterr().out


def test_a_wrong_temperature_fails_it(tmp_path):
    program = example("heat_equation")
    program.diffuse = lambda policy, plate, steps: plate

    with pytest.raises(SystemExit, match="differ"):
        program.main("host", "40", "9", tmp_path / "heat.png")


def test_its_picture_runs_from_the_coldest_colour_to_the_hottest(tmp_path):
    images, program = pytest.importorskip("PIL.Image"), example("heat_equation")
    (path := tmp_path / "heat.png").write_bytes(program.png_of(np.array([[0.0, 1.0, 0.0], [1.0, 1.0, 0.0]])))

    with images.open(path) as picture:
        assert np.array_equal(picture.convert("RGB"), program.COLOURS[[[0, -1, 0], [-1, -1, 0]]])
