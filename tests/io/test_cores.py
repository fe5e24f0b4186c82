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


@pytest.mark.parametrize("form", ["plain", "ImageJ with one page", "deflated tiles", "NIfTI"])
def test_a_truncated_file_is_refused(tmp_path, form):
    FORMS[form](tmp_path / "bin", np.tile(VOLUME, (1, 9, 9)))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=path.name):
        list(open_core(tmp_path).slices(range(3)))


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
