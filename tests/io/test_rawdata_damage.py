"""Raw data with seeded damage gives the right result, or one line that names it."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.io.rawdata import Placement, open_rawdata
from spectralzoo.io.rawdata_files import write_geometry, write_views
from spectralzoo.physics.helix import Helix
from tests.bundles.test_rawdata_locate import write_ct_pd
from tests.physics.phantoms import dice
from tests.physics.test_shadows import ball

HELIX = Helix(channels=24, field_of_view_mm=60, rows=8, row_mm=2.5, views_per_turn=6).covering(0, 9)
VIEWS = np.random.default_rng(0).uniform(0, 0.5, (HELIX.views, HELIX.rows, HELIX.channels))
LESION = ball([9, -6, 4], 8, np.eye(3) * 2)
TRIALS = 100

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def located(path):
    """The lesion's views and its shadow in all of them; None for a refusal."""
    try:
        rawdata = open_rawdata(path, LESION, None, Placement((0, 0)))
        views = rawdata.read(np.array(LESION.views(rawdata.geometry)))
    except InputError as error:
        assert str(path.parent) in str(error)  # noqa: PT017
        return None
    assert len(views)
    assert np.isfinite(views).all()
    return views, LESION.shadow(rawdata.geometry) > 0


def same(found, expected):
    return all(map(np.array_equal, found, expected, strict=True))


def cut_or_spliced(data, rng):
    """As a copy that stopped, or that lost or repeated a piece, leaves a file."""
    start, length = rng.integers(len(data)), rng.integers(1, 40)
    endings = b"", data[start + length :], data[max(start - length, 0) :]
    return data[:start] + endings[rng.integers(3)]


def overwritten(data, rng, low, high):
    damaged, start = bytearray(data), rng.integers(low, high)
    run = rng.bytes(rng.integers(1, 5)) if rng.random() < 0.7 else bytes(rng.integers(1, 17))
    damaged[start : min(start + len(run), high)] = run[: high - start]
    return bytes(damaged)


@pytest.fixture
def nifti(tmp_path):
    path, detector = tmp_path / "rawdata.nii", HELIX.geometry().detector
    with write_views(path, detector, range(HELIX.views), np.float32, "noise") as write:
        write(VIEWS)
    write_geometry(path, HELIX, {})
    return path


@pytest.fixture
def ct_pd(tmp_path, request):
    return write_ct_pd(tmp_path / "pd", VIEWS, HELIX, explicit=request.param)


def test_a_nifti_file_that_is_cut_or_spliced_or_has_a_damaged_header(nifti):
    expected, data, rng = located(nifti), nifti.read_bytes(), np.random.default_rng(0)
    scaling = slice(176, 192)  # Any slope and intercept are valid, so damage to them cannot show.
    for trial in range(3 * TRIALS):
        damaged = overwritten(data, rng, 0, 200) if trial % 3 else cut_or_spliced(data, rng)
        nifti.write_bytes(damaged)
        found = located(nifti)
        assert found is None or same(found, expected) or damaged[scaling] != data[scaling], trial


def test_a_geometry_with_a_damaged_name_or_bracket(nifti):
    path, rng = nifti.with_suffix(".json"), np.random.default_rng(0)
    path.write_text(json.dumps(asdict(HELIX) | {"rotation": -1, "channel_offset": 2}))
    expected, data = located(nifti), path.read_bytes()
    for trial in range(TRIALS):
        place = rng.choice([n for n, byte in enumerate(data) if chr(byte) not in "0123456789.- "])
        path.write_bytes(data[:place] + bytes([rng.integers(58, 256)]) + data[place + 1 :])
        found = located(nifti)
        assert found is None or same(found, expected), trial


@pytest.mark.parametrize("name", asdict(HELIX))
def test_a_geometry_with_a_value_that_no_scanner_has(nifti, name):
    for value in (None, True, "570", [1], {}, float("nan"), 1e300, -(10**400)):
        nifti.with_suffix(".json").write_text(json.dumps(asdict(HELIX) | {name: value}))
        assert located(nifti) is None, value
    for value in (0, -1, 1e-300, 99_999):  # These suit some keys, and must not crash the others.
        nifti.with_suffix(".json").write_text(json.dumps(asdict(HELIX) | {name: value}))
        located(nifti)


@pytest.mark.parametrize("ct_pd", [False, True], indirect=True)
def test_a_ct_pd_file_that_is_cut_or_has_a_damaged_header(ct_pd):
    expected, rng = located(ct_pd), np.random.default_rng(0)
    for trial in range(TRIALS):
        path = ct_pd / rng.choice(["0.dcm", "37.dcm", "84.dcm"])  # The first, second and sixth.
        data = path.read_bytes()
        cut, header = data[: rng.integers(len(data))], len(data) - 2 * VIEWS[0].size
        path.write_bytes(overwritten(data, rng, 128, header) if trial % 5 else cut)
        if found := located(ct_pd):
            # Damage to a number's last digits cannot show, and must move the shadow but little.
            assert dice(found[1], expected[1]) > 0.98, trial
            assert np.array_equal(found[0], expected[0]), trial
        path.write_bytes(data)
