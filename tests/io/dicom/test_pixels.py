"""Stored values to HU, in every transfer syntax."""

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from tests.io.synthetic import (
    PRONE,
    SHARED,
    TILTED,
    assert_true_to_position,
    ct_series,
    enhanced,
    heights,
    needs_shared,
    save,
)

FORMS = SHARED / "dicom_forms"


def form(ending):
    (path,) = FORMS.glob(f"*_1.2.840.10008.1.2{ending}.dcm")
    return path


def encoded(dataset, syntax):
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]
every_syntax = pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)


@every_syntax
def test_each_slice_has_its_own_rescale(tmp_path, syntax):
    rescales = [(1, -1024), (0.25, -1000.5), (0.5, 0)]
    slices = [
        encoded(ct_series([z], slope=slope, intercept=intercept, shape=(32, 32))[0], syntax)
        for z, (slope, intercept) in enumerate(rescales)
    ]
    assert_true_to_position(open_scan(save(tmp_path, slices)))


@every_syntax
def test_enhanced_ct_has_the_geometry_and_rescale_of_its_frames(tmp_path, syntax):
    slices = [
        ct_series([z], PRONE, intercept=-1000 - z, shape=(32, 40), KVP=100)[0] for z in (3, 9, 0, 6)
    ]
    scan = open_scan(save(tmp_path, [encoded(enhanced(slices), syntax)]))
    assert (heights(scan), scan.pixel_mm, scan.energy.value) == ([0, 3, 6, 9], (0.5, 0.8), 100)
    assert_true_to_position(scan)


def test_frames_decoded_in_parallel_arrive_in_order(tmp_path):
    slices = [encoded(one, uid.RLELossless) for one in ct_series(range(30))]
    assert_true_to_position(open_scan(save(tmp_path, slices)))


def test_one_enhanced_file_with_two_tube_voltages_is_two_cases(tmp_path):
    save(tmp_path, [enhanced(ct_series(KVP=140) + ct_series(KVP=80, offset=100))])
    low, high = (case.open() for case in find_cases(tmp_path / "000.dcm").cases)
    assert (low.energy.value, high.energy.value) == (80, 140)
    assert_true_to_position(low, 100)
    assert_true_to_position(high)


def encapsulated(dataset, syntax, frames, fragments_per_frame=1):
    dataset.PixelData = encapsulate(frames, fragments_per_frame, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def test_frames_that_are_cut_into_several_fragments(tmp_path):
    slices = ct_series([2, 0, 4])
    frames = [imagecodecs.jpegls_encode(one.pixel_array.view("u2")) for one in slices]
    dataset = encapsulated(enhanced(slices), uid.JPEGLSLossless, frames, fragments_per_frame=3)
    assert_true_to_position(open_scan(save(tmp_path, [dataset])))


def test_signed_values_that_jpeg_2000_holds_as_unsigned_ones(tmp_path):
    (dataset,) = ct_series([0], intercept=0)
    unsigned = dataset.pixel_array.view("u2") & 0x1FFF
    frame = imagecodecs.jpeg2k_encode(unsigned, codecformat="j2k", bitspersample=13)
    encapsulated(dataset, uid.JPEG2000Lossless, [frame])
    assert_true_to_position(open_scan(save(tmp_path, [dataset])))


def test_a_form_without_a_decoder_is_refused_by_name(tmp_path):
    save(tmp_path, [encapsulated(ct_series([0])[0], uid.MPEG2MPML, [b"film"])])
    with pytest.raises(InputError, match=r"000\.dcm: there is no decoder for MPEG2"):
        open_scan(tmp_path)


def test_a_file_without_preamble_or_meta_information(tmp_path):
    (dataset,) = ct_series([0])
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=True)
    assert_true_to_position(open_scan(tmp_path))


def test_bits_above_the_stored_ones_are_ignored(tmp_path):
    (dataset,) = ct_series([0], intercept=0, BitsStored=12, HighBit=11)
    dataset.PixelData = (np.frombuffer(dataset.PixelData, "<u2") & 0x0FFF | 0x4000).tobytes()
    assert_true_to_position(open_scan(save(tmp_path, [dataset])))


@pytest.mark.parametrize(
    ("padding", "tag"), [(-2000, None), (-3024, None), (-2048, 63536), (-1100, -76), (4000, 5024)]
)
def test_padding_is_air_but_noise_and_metal_stay(tmp_path, padding, tag):
    hu = np.array([[padding, -1024, -1013, -600], [-100, 40, 3071, 12_000]])
    (dataset,) = ct_series([0], hu=hu)
    if tag:
        dataset.add_new("PixelPaddingValue", "SS" if tag < 0 else "US", tag)
    expected = [[-1000, -1024, -1013, -600], [-100, 40, 3071, 12_000]]
    assert open_scan(save(tmp_path, [dataset])).read()[0].tolist() == expected


def test_a_stale_padding_value_does_not_turn_water_into_air(tmp_path):
    (dataset,) = ct_series([0], hu=np.array([[-1000, -500, 0, 50]]), intercept=0)
    dataset.add_new("PixelPaddingValue", "SS", 0)
    assert open_scan(save(tmp_path, [dataset])).read().ravel().tolist() == [-1000, -500, 0, 50]


@every_syntax
@pytest.mark.parametrize("kept", [0, 140, 500, 0.7, 0.98])
def test_a_truncated_file_fails_its_series_before_any_slab(tmp_path, syntax, kept):
    save(tmp_path, [encoded(one, syntax) for one in ct_series(range(8), shape=(32, 32))])
    victim = tmp_path / "000.dcm"
    data = victim.read_bytes()
    victim.write_bytes(data[: int(kept * len(data)) if kept < 1 else kept])
    (case,) = find_cases(tmp_path).cases
    with pytest.raises(InputError, match=r"000\.dcm: .*export it again"):
        case.open()


@needs_shared
@pytest.mark.parametrize("ending", ["", ".1.99", ".2", ".4.57", ".4.70", ".4.80", ".4.90", ".5"])
def test_the_lossless_forms_of_a_real_slice_are_identical(ending):
    plain = open_scan(form(".1")).read()
    assert (plain[0, 0, 0], plain.max()) == (-1000, 1378)
    assert np.array_equal(open_scan(form(ending)).read(), plain)


@needs_shared
@pytest.mark.parametrize(
    ("ending", "error"),
    [(".4.81", 1), (".4.91", 5), (".4.51", 36), (".4.53", 36), (".4.55", 36), (".4.50", 64)],
)
def test_the_lossy_forms_are_within_their_known_error(ending, error):
    difference = open_scan(form(ending)).read() - open_scan(form(".1")).read()
    assert np.abs(difference).max() <= error + 0.5


@needs_shared
@pytest.mark.parametrize("ending", [".4.50", ".4.70", ".4.80", ".4.90", ".5"])
def test_a_damaged_frame_never_ends_the_process(tmp_path, ending):
    intact = form(ending).read_bytes()
    start = intact.rindex(b"\xe0\x7f\x10\x00") + 28
    rng = np.random.default_rng(0)
    refusals = []
    for _ in range(25):
        data = bytearray(intact)
        for place in rng.integers(start, start + 80, size=2):
            data[place] = rng.integers(256)
        (tmp_path / "ct.dcm").write_bytes(data)
        try:
            open_scan(tmp_path / "ct.dcm")
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("ct.dcm: " in refusal for refusal in refusals)


@needs_shared
def test_a_real_perfusion_map_is_refused():
    with pytest.raises(InputError, match=r"eCT_Supplemental\.dcm.*RescaleType US, not Hounsfield"):
        open_scan(FORMS / "eCT_Supplemental.dcm")


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"zs": [0], "SliceThickness": None}, "volumes are for 1 mm"),
        ({"orientation": TILTED, "direction": (0, 0, 1)}, "tilted by 20.1 degrees"),
        ({"orientation": TILTED, "SliceThickness": None}, None),
    ],
    ids=["no thickness", "gantry tilt", "oblique"],
)
def test_geometry_that_can_mislead_is_noted(tmp_path, options, note):
    notes = open_scan(save(tmp_path, ct_series(**options))).notes
    assert [note in text for text in notes] == ([True] if note else [])
