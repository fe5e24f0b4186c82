import highdicom
import pytest
from pydicom import Dataset, uid

from spectralzoo.io.discovery import open_scan
from tests.io.synthetic import ct_series, enhanced, item, save

CHARACTERISTICS = Dataset()
CHARACTERISTICS.MonoenergeticEnergyEquivalent = 55.0
LOW, HIGH = item(KVP=80), item(KVP=140, FilterMaterial="TIN")


def multi_energy(*tubes):
    acquisition = item(CTXRayDetailsSequence=list(tubes))
    return {"KVP": "", "MultienergyCTAcquisitionSequence": [acquisition]}


def two_sources(second, **tags):
    return {"KVP": 80, "CTAdditionalXRaySourceSequence": [second], **tags}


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
        ({"KVP": 80, "SeriesDescription": "DE_Abdomen  5.0  D40f  A_80kV"}, "80kVp"),
        ({"KVP": 140, "SeriesDescription": "DE_Abdomen  5.0  D40f  B_Sn140kV"}, "Sn140kVp"),
        ({"KVP": 80, "SeriesDescription": "DE_Abdomen  5.0  D40f  F_0.5"}, "None"),
        ({"KVP": 80, "SeriesDescription": "ABDOM_0.6"}, "80kVp"),
        (multi_energy(HIGH), "Sn140kVp"),
        (multi_energy(LOW, LOW), "80kVp"),
        (multi_energy(LOW, HIGH), "None"),
        (two_sources(HIGH), "80kVp"),
        (two_sources(HIGH, EnergyWeightingFactor=1.0), "80kVp"),
        (two_sources(LOW, EnergyWeightingFactor=0.5), "80kVp"),
        (two_sources(HIGH, EnergyWeightingFactor=0.5), "None"),
    ],
)
def test_the_energy_comes_from_tags_or_the_description(tmp_path, tags, expected):
    assert str(open_scan(save(tmp_path, ct_series(**tags))).energy) == expected


@pytest.mark.parametrize(("tubes", "expected"), [([HIGH], "Sn140kVp"), ([LOW, HIGH], "None")])
def test_an_enhanced_frame_from_two_tubes_has_the_energy_of_neither(tmp_path, tubes, expected):
    dataset = enhanced(ct_series())
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        frame.CTXRayDetailsSequence = tubes
    assert str(open_scan(save(tmp_path, [dataset])).energy) == expected


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("unit", "expected"), [("keV", "55keV"), ("kV", "140kVp")])
def test_ge_states_its_kev_in_private_tags(tmp_path, syntax, unit, expected):
    slices = ct_series(KVP=140, SeriesDescription="Abdomen")
    for one in slices:
        one.file_meta.TransferSyntaxUID = syntax
        block = one.private_block(0x0053, "GEHC_CT_ADVAPP_001", create=True)
        block.add_new(0x75, "DS", "55")
        block.add_new(0x89, "LO", unit)
    assert str(open_scan(save(tmp_path, slices)).energy) == expected


def test_a_series_converted_by_highdicom_keeps_its_energy(tmp_path):
    required = dict.fromkeys(["PatientBirthDate", "AccessionNumber", "ReferringPhysicianName"], "")
    slices = ct_series(KVP=100, FilterMaterial="TIN", StudyTime="120000", **required)
    converted = highdicom.legacy.LegacyConvertedEnhancedCTImage(
        slices,
        series_instance_uid="1.2.5",
        series_number=3,
        sop_instance_uid="1.2.6",
        instance_number=1,
    )
    assert str(open_scan(save(tmp_path, [converted])).energy) == "Sn100kVp"
