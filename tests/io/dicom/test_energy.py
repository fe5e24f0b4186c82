import pytest
from pydicom import Dataset

from spectralzoo.io.discovery import open_scan
from tests.io.synthetic import ct_series, save

CHARACTERISTICS = Dataset()
CHARACTERISTICS.MonoenergeticEnergyEquivalent = 55.0


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"KVP": 120, "SeriesDescription": "MonoE 70keV[HU]"}, "70keV"),
        ({"KVP": 140, "SeriesDescription": "DE Abdomen 1.5 Q30f ME_62.5 KEV"}, "62.5keV"),
        ({"KVP": 120, "MultienergyCTCharacteristicsSequence": [CHARACTERISTICS]}, "55keV"),
        ({"KVP": 140, "SeriesDescription": "DE 100/Sn140 B"}, "Sn140kVp"),
        ({"KVP": 100, "SeriesDescription": "DE 100 Sn140 A"}, "100kVp"),
        ({"KVP": 150, "SeriesDescription": "B_150kV Sn"}, "Sn150kVp"),
        ({"KVP": 100, "FilterMaterial": ["ALUMINUM", "TIN"]}, "Sn100kVp"),
        ({"KVP": 120, "SeriesDescription": "Routine, Kevin's", "FilterType": "ROUTINE"}, "120kVp"),
    ],
)
def test_the_energy_comes_from_tags_or_the_description(tmp_path, tags, expected):
    assert str(open_scan(save(tmp_path, ct_series(**tags))).energy) == expected
