import nibabel
import numpy as np
import pytest
import tifffile

from spectralzoo.io import stack_output
from spectralzoo.io.cores import find_cores, open_core
from spectralzoo.io.errors import InputError
from spectralzoo.io.stacks import VoxelSize, open_stack

VOLUME = np.random.default_rng(0).random((3, 7, 9), dtype=np.float32)
GREY = {"photometric": "minisblack"}


def tiff(**options):
    return lambda path, volume: tifffile.imwrite(f"{path}.tif", volume, **options)


def appended(path, volume):
    for plane in volume:
        tifffile.imwrite(f"{path}.TIFF", plane, append=True)


def slices(path, volume):
    path.mkdir(parents=True)
    (path / "Thumbs.db").touch()
    for number, plane in enumerate(volume, start=9):
        tifffile.imwrite(path / f"{path.name}_slice{number}.tif", plane)


def nifti(path, volume):
    nibabel.Nifti1Image(volume.T, np.diag([2, 3, 4, 1])).to_filename(f"{path}.nii.gz")


FORMS = {
    "plain": tiff(**GREY),
    "slices taken for colours": tiff(photometric="rgb", planarconfig="separate"),
    "deflated colours": tiff(photometric="rgb", planarconfig="separate", compression="zlib"),
    "deflated tiles": tiff(compression="zlib", tile=(16, 16), **GREY),
    "big-endian BigTIFF": tiff(byteorder=">", bigtiff=True, **GREY),
    "ImageJ with one page": tiff(imagej=True, truncate=True),
    "OME": tiff(ome=True, **GREY),
    "appended": appended,
    "slices": slices,
    "NIfTI": nifti,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_voxels_in_natural_order(tmp_path, form):
    for number in (10, 8, 9):
        FORMS[form](tmp_path / f"bin_{number}", VOLUME + number)
    (tmp_path / "notes.txt").touch()
    (case,) = find_cores(tmp_path).cases
    found = np.stack(list(case.open().slices([0, 2])), axis=1)
    assert np.array_equal(found, [VOLUME[::2] + number for number in (8, 9, 10)])


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (tiff(**GREY), None),
        (tiff(resolution=(72, 72), resolutionunit="inch", **GREY), None),
        (tiff(resolution=(5000, 5000), resolutionunit="centimeter", **GREY), ((0.002,) * 3, "mm")),
        (
            tiff(imagej=True, resolution=(0.5, 0.25), metadata={"unit": "\\u00B5m", "spacing": 3}),
            ((3, 4, 2), "um"),
        ),
        (
            tiff(ome=True, metadata={"PhysicalSizeX": 2, "PhysicalSizeZ": 5}, **GREY),
            ((5, 2, 2), "um"),
        ),
        (nifti, ((4, 3, 2), "mm")),
    ],
)
def test_voxel_sizes(tmp_path, write, expected):
    write(tmp_path / "bin", VOLUME)
    (path,) = tmp_path.iterdir()
    assert open_stack(path).voxel_size == (expected and VoxelSize(*expected))


@pytest.mark.parametrize("most_listed", [0, 2**32])
def test_written_stacks_read_back(tmp_path, monkeypatch, most_listed):
    monkeypatch.setattr(stack_output, "_MOST_LISTED_BYTES", most_listed)
    paths, size = [tmp_path / "a.tif", tmp_path / "b.tif"], VoxelSize((3, 4, 2), "um")
    with stack_output.stack_writer(paths, VOLUME.shape, size) as append:
        for plane in VOLUME:
            append(np.stack([plane, 1 - plane]))
    assert np.array_equal(tifffile.imread(paths[1]), 1 - VOLUME)
    assert open_stack(paths[0]).voxel_size == size


def read_after_damage(folder, form, damage, bins, trials=40):
    """The first bin's voxels after each damage to its file that is not refused by name."""
    for number in range(bins):
        FORMS[form](folder / f"bin_{number}", VOLUME)
    first = min(folder.iterdir())
    path = first if first.is_file() else first / "bin_0_slice10.tif"
    whole, rng, read = path.read_bytes(), np.random.default_rng(0), []
    for _ in range(trials):
        path.write_bytes(damage(whole, int(rng.integers(len(whole))), rng))
        try:
            core = open_core(folder)
            read.append(np.stack(list(core.slices(range(core.shape[0]))))[:, 0])
        except InputError as error:
            assert "bin_0" in str(error)  # noqa: PT017
    assert len(read) < trials
    return read


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_is_read_whole_or_refused(tmp_path, form):
    for volume in read_after_damage(tmp_path, form, lambda data, at, _: data[:at], bins=1):
        assert np.array_equal(volume, VOLUME)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_ends_in_zeros_loses_no_whole_slice(tmp_path, form):
    def zeroed(data, at, _):
        return data[:at].ljust(len(data), b"\0")

    for volume in read_after_damage(tmp_path, form, zeroed, bins=2):
        assert ((volume == VOLUME) | (volume == 0)).sum() >= VOLUME.size - 1
        assert volume.any(axis=(1, 2)).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_changed_byte_is_refused_or_leaves_the_grid(tmp_path, form):
    """TIFF has no checksum, so a changed voxel or offset cannot be seen."""

    def changed(data, at, rng):
        return data[:at] + rng.bytes(1) + data[at + 1 :]

    for volume in read_after_damage(tmp_path, form, changed, bins=2):
        assert volume.shape == VOLUME.shape
        assert np.isfinite(volume).all()


def test_slices_of_another_type_are_refused_and_a_thumbnail_is_passed_by(tmp_path):
    slices(tmp_path / "bin", VOLUME)
    tifffile.imwrite(tmp_path / "bin/bin_slice10.tif", np.ones((7, 9), np.uint8))
    with pytest.raises(InputError, match=r"slice10\.tif: .* of float32"):
        list(open_stack(tmp_path / "bin").planes(range(3)))
    appended(tmp_path / "a", [*VOLUME, np.ones((3, 4, 3), np.uint8)])
    assert open_stack(tmp_path / "a.TIFF").shape == VOLUME.shape
    appended(tmp_path / "a", [np.ones((7, 9), np.uint8)])
    with pytest.raises(InputError, match="differ in size or type"):
        open_stack(tmp_path / "a.TIFF")


def test_colours_and_a_missing_slice_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "rgb.tif", np.zeros((7, 9, 3), np.uint8))
    with pytest.raises(InputError, match="colours"):
        open_stack(tmp_path / "rgb.tif")
    slices(tmp_path / "bin", np.tile(VOLUME, (2, 1, 1)))
    (tmp_path / "bin/bin_slice11.tif").unlink()
    with pytest.raises(InputError, match=r"slice10\.tif: the slices after it are missing"):
        open_stack(tmp_path / "bin")


def test_cores_of_single_slices_are_a_cohort_and_not_bins(tmp_path):
    for core in ("a", "b", "c"):
        (tmp_path / core).mkdir()
        for number in range(3):
            tifffile.imwrite(tmp_path / core / f"bin{number}_0194.tif", VOLUME[number])
    assert [case.name for case in find_cores(tmp_path).cases] == ["a", "b", "c"]
    (tmp_path / "cores.csv").write_text("id,image\n007,b\n8,gone\n")
    listed, gone = find_cores(tmp_path / "cores.csv").cases
    assert (listed.id, listed.open().shape) == ("007", (1, 7, 9))
    with pytest.raises(InputError, match="is not there"):
        gone.open()
