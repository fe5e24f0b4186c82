import numpy as np
import pytest

from spectralzoo.io.cores import open_core
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.workflows.rock.method import Method
from tests.accuracy.rocks import Rock


def notes(folder, values, shown):
    images = np.float32(values[shown])[:, None, None, None] * np.ones((1, 32, 32), np.float32)
    core = open_core(Rock(images, None, None).save(folder / "core"))
    basis = BinBasis.measured(values)
    return " ".join(Method("inversion", basis).inspect(core).notes)


def test_a_contrast_agent_with_a_k_edge_raises_no_doubt(tmp_path):
    values = {"air": [0, 0, 0], "water": [3, 2.5, 2], "iodine": [4, 8, 6]}
    assert notes(tmp_path, values, "iodine") == ""


@pytest.mark.parametrize(("minerals", "is_noted"), [(1, False), (2, True)])
def test_one_bin_does_not_determine_three_materials(tmp_path, minerals, is_noted):
    values = dict(list({"pore": [0], "quartz": [3], "pyrite": [9]}.items())[: 1 + minerals])
    assert ("not determined" in notes(tmp_path, values, "quartz")) == is_noted
