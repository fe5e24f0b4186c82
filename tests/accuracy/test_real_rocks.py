"""The sandstone bundle on real pore structures, and on a real photon-counting scan."""

import json

import numpy as np
import pytest

from tests.accuracy import rocks

VIALS = {"iodine": (135, 315), "barium": (177, 453), "gadolinium": (302, 519)}


@pytest.mark.parametrize("name", rocks.REAL_ROCKS)
def test_porosity_and_minerals_of_a_real_pore_structure(
    run_config, shared_data, tmp_path, request, name
):
    make, allowed = rocks.REAL_ROCKS[name]
    rock = make(shared_data)
    core = rock.save(tmp_path / "core")
    outcome = run_config("sandstone_decomposition/inference", input=core, output_dir=tmp_path / "o")
    assert outcome.status == 0, outcome.stderr
    summary = json.loads((tmp_path / "o/core/summary.json").read_text())
    assert summary["porosity"] == pytest.approx(rock.porosity, abs=allowed)
    _, quartz, calcite, pyrite = rock.errors(rocks.read_maps(tmp_path / "o/core"))
    assert max(calcite, pyrite) <= 0.03
    if name == "Versa, whole core, scanned":
        reason = "pore and calcite within one voxel pass for quartz; see the model card"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert quartz <= 0.03


def test_each_vial_is_its_own_material_away_from_its_region(run_config, shared_data, tmp_path):
    scan = shared_data / "photon_counting"
    rows = [f"{name},{column - 20},{row},0,12" for name, (column, row) in VIALS.items()]
    table = tmp_path / "rois.csv"
    table.write_text("\n".join(["material,column,row,slice,radius", "air,380,610,0,15", *rows]))
    run_config("sandstone_decomposition/calibrate", input=scan, rois=table, output_dir=tmp_path)
    flags = {"basis": tmp_path / "basis.yaml", "method": "inversion", "output_dir": tmp_path}
    assert run_config("sandstone_decomposition/inference", input=scan, **flags).status == 0

    maps = rocks.read_maps(tmp_path / "photon_counting", list(VIALS))[:, 0]
    down, right = np.indices(maps.shape[1:])
    for own, (column, row) in enumerate(VIALS.values()):
        away = (np.hypot(down - row, right - column) < 38) & (right > column)
        assert maps[own, away].mean() > 0.85
        assert (maps[:, away].argmax(axis=0) == own).mean() > 0.99
