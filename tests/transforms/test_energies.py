import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.energies import Energy
from spectralzoo.transforms.energies import ResolveEnergiesd, pair_energies


def resolve(stated, flag):
    slab = {"energies": (stated and Energy(stated),), "source": "p1/CT", "notes": [], "facts": {}}
    return ResolveEnergiesd(load_basis(), flag)(slab)


@pytest.mark.parametrize(
    ("stated", "flag", "kvp", "assumed", "note"),
    [
        (100, None, 100, False, None),
        (None, 80, 80, False, None),
        (None, None, 120, True, "120 kVp is assumed"),
        (140, 80, 140, False, "--kvp 80 is not used"),
    ],
)
def test_the_file_decides_then_the_flag_then_the_default(stated, flag, kvp, assumed, note):
    slab = resolve(stated, flag)
    assert (slab["facts"]["kvp"], slab["facts"]["kvp_assumed"]) == (kvp, assumed)
    assert slab["low_weight"] == load_basis().low_weight(kvp)
    assert [note in text for text in slab["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("stated", "flag", "named"),
    [(None, 12, "--kvp.*70 to 150"), (None, "high", "--kvp.*high"), (40, None, "p1/CT.*40")],
)
def test_an_impossible_voltage_is_refused_with_its_origin(stated, flag, named):
    with pytest.raises(InputError, match=named):
        resolve(stated, flag)


@pytest.mark.parametrize(("low", "high"), [(100, 140), (90, 150), (70, 150)])
def test_headers_that_may_have_left_out_a_tin_filter_need_the_flag(low, high):
    plain, tin = (Energy(low), Energy(high)), (Energy(low), Energy(high, tin=True))
    with pytest.raises(InputError, match=f"--energies {low}kVp,Sn{high}kVp or"):
        pair_energies((), plain, "pair")
    assert pair_energies(plain, plain, "pair") == plain
    assert pair_energies(tin, plain, "pair") == pair_energies((), tin, "pair") == tin
