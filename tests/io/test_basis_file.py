import pytest

from spectralzoo.io.basis_file import read_basis, write_basis
from spectralzoo.io.errors import InputError
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.energies import NETWORK_ENERGIES

AIR = "materials:\n  air: {values: [-1000, -1000]}\n"


def test_a_written_basis_reads_back_in_the_order_of_the_weights(tmp_path):
    routine = load_basis()
    values = dict(reversed([*zip(routine.materials, routine.pair_hu.tolist(), strict=True)]))
    write_basis(tmp_path / "basis.yaml", values, NETWORK_ENERGIES, {"iodine": 40.0})
    basis = read_basis(tmp_path / "basis.yaml")
    assert (basis.materials, basis.energies) == (routine.materials, NETWORK_ENERGIES)
    assert basis.pair_hu == pytest.approx(routine.pair_hu, rel=1e-5)
    assert basis.iodine_mg_ml == routine.iodine_mg_ml


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is no basis"),
        ("materials: [a", "is no basis"),
        (AIR, "fewer than two"),
        (AIR + "  ../up: {values: [0, 0]}", "cannot name a map"),
        (AIR + "  water: {values: [0]}", "same number"),
        (AIR + "  water: {values: [0, .nan]}", "finite"),
        (AIR + "  water: {formula: H2O}", "density_g_ml' is missing"),
        (AIR + "  water: {formula: H2O, density: 1}", "unknown key density"),
        (AIR + "  water: {formula: Qq2, density_g_ml: 1}", "Qq"),
        ("format_version: 2\n" + AIR, "later"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, text, expected):
    (tmp_path / "basis.yaml").write_text(text)
    with pytest.raises(InputError, match=expected):
        read_basis(tmp_path / "basis.yaml")
