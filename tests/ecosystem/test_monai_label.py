"""The real MONAI Label server, over HTTP: ``make test-label``."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spectralzoo import cli
from spectralzoo.io.bundles import installed_bundles
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.tables import read_table, write_table
from spectralzoo.workflows.demo import write_torso_scan
from tests.bundles.test_by_the_book import download
from tests.bundles.test_inference import MATERIALS
from tests.bundles.test_rawdata_classification import nodule
from tests.ecosystem.label_server import label_server
from tests.io.synthetic import FLIP_XY, itk_volume

pytestmark = pytest.mark.label

DECOMPOSE = "mmdx_decomposition"
# What 3D Slicer's plug-in adds to every request.
SLICER = {"result_extension": ".nrrd", "result_dtype": "uint8"}
# Run by each Python that the server starts: note every address, and refuse those outside.
WATCH_SOCKETS = """
import os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["HOSTS_LOG"], "a") as log:
        print(host, file=log)
    if host not in (None, "127.0.0.1", "::1"):
        raise OSError(f"{host} is an outside host")

sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("label server")


@pytest.fixture(scope="module")
def server(folder):
    """All five bundles, of which the main one was downloaded."""
    cli.main(["export", DECOMPOSE, str(folder / "site"), "--zip"])
    download(folder / f"site/{DECOMPOSE}.zip", folder / "app/model")
    cli.main(["export", "sandstone_decomposition", str(folder / "app/model")])
    write_torso_scan(folder / "studies/torso.nii.gz", slices=3, size=96)
    (folder / "sitecustomize.py").write_text(WATCH_SOCKETS)
    with label_server(folder, PYTHONPATH=str(folder), HOSTS_LOG=str(folder / "hosts")) as running:
        yield running
    assert set((folder / "hosts").read_text().split()) - {"None", "::1"} == {"127.0.0.1"}


@pytest.fixture
def infer(server):
    """Post a request. `image` is an id or a path on the server, and `files` are uploaded."""
    session, url = server

    def post(model, output, image=None, files=(), **params):
        uploads = {key: (path.name, path.read_bytes()) for key, path in dict(files).items()}
        query, form = {"output": output, "image": image}, {"params": json.dumps(params)}
        return session.post(f"{url}/infer/{model}", params=query, data=form, files=uploads)

    return post


@pytest.fixture
def volume(infer, tmp_path):
    """A request's voxels and affine, read by ITK as 3D Slicer reads them."""
    import itk

    def get(model, **request):
        reply = infer(model, "image", **request)
        assert reply.ok, reply.text
        path = tmp_path / reply.headers["content-disposition"].split('"')[1]
        path.write_bytes(reply.content)
        return itk_volume(itk.imread(path))

    return get


@pytest.fixture
def command(run_config, tmp_path):
    """Run ``inference``, and return a function from a map's name to its image."""

    def run(bundle, scan, **flags):
        run_config(f"{bundle}/inference", input=scan, output_dir=tmp_path / "out", **flags)
        (case,) = tmp_path.glob("out/*/summary.json")
        return cache(lambda name: nib.load(case.with_name(f"{name}.nii.gz")))

    return run


def at_same_positions(image, shape, index_to_lps):
    """A NIfTI image's values at the patient positions of another grid's voxels."""
    to_own = np.linalg.inv(FLIP_XY @ image.affine) @ index_to_lps
    corners = np.indices([2] * 3).reshape(3, -1).T * (np.array(shape) - 1)
    landed = nib.affines.apply_affine(to_own, corners)
    assert landed == pytest.approx(nib.affines.apply_affine(to_own.round(), corners), abs=0.01)
    assert landed.round().min() >= 0 and (landed.round() < image.shape).all()  # noqa: PT018
    steps, indices = to_own.round().astype(int), np.indices(shape, np.int16, sparse=True)
    own = [sum(map(np.multiply, row[:3], indices, strict=True)) + row[3] for row in steps[:3]]
    return image.get_fdata(dtype=np.float32)[*own]


def assert_equal_to_the_command(volume, written, **request):
    labels, affine = volume(DECOMPOSE, **request, **SLICER)
    maps = np.stack([at_same_positions(written(name), labels.shape, affine) for name in MATERIALS])
    assert labels.dtype == np.uint8
    assert len(np.unique(labels)) >= 3
    # The command rounds its fractions, which can turn a near tie.
    assert (maps.max(axis=0) - np.take_along_axis(maps, labels[None], axis=0)).max() <= 1e-4

    bone, affine = volume(DECOMPOSE, **request, map="bone")
    assert np.abs(bone - at_same_positions(written("bone"), bone.shape, affine)).max() <= 1e-4


def test_the_server_lists_the_bundles_and_hides_them_from_web_pages(server):
    session, url = server
    reply = session.get(f"{url}/info/", headers={"Origin": "http://127.0.0.1:1"})
    assert reply.json()["models"].keys() == installed_bundles().keys()
    assert reply.json()["models"][DECOMPOSE]["config"]["map"] == ["dominant", *MATERIALS]
    assert "access-control-allow-origin" not in reply.headers


def test_a_real_dicom_series_gives_the_commands_maps(volume, command, shared_data):
    series = (shared_data / "ct_test/abdomen_portal").resolve()
    assert_equal_to_the_command(volume, command(DECOMPOSE, series), image=series)


@pytest.mark.parametrize("is_real", [False, True])
def test_an_oblique_scan_gives_the_commands_maps(volume, command, folder, request, is_real):
    path = folder / "studies/torso.nii.gz"
    if is_real:
        path = request.getfixturevalue("shared_data") / "ct_test/chest_contrast"
    scan, turn = open_scan(path), np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", [18, -9, 25], degrees=True).as_matrix()
    hu = scan.read()[scan.shape[0] // 2 :][:4]
    oblique = nib.Nifti1Image(hu, turn @ FLIP_XY @ scan.index_to_lps)
    nib.save(oblique.as_reoriented([[1, -1], [2, 1], [0, -1]]), path := folder / "oblique.nii.gz")
    written = command(DECOMPOSE, path, kvp=100)
    assert_equal_to_the_command(volume, written, files={"file": path}, kvp="100")


def test_a_tilted_gantrys_shear_is_kept(volume, command, folder):
    scan = nib.load(folder / "studies/torso.nii.gz")
    sheared = scan.affine.copy()
    sheared[1, 2] = 1.5
    nib.save(nib.Nifti1Image(scan.get_fdata(), sheared), path := folder / "tilted.nii.gz")
    assert_equal_to_the_command(volume, command(DECOMPOSE, path), files={"file": path})


def test_slicer_gets_each_segments_own_name(infer, volume):
    names = infer(DECOMPOSE, "json", image="torso", **SLICER).json()["label_names"]
    assert names == {"background": 0, "adipose": 1, "muscle": 2, "bone": 3, "iodine": 4}

    request = {"image": "torso", "map": "bone", "threshold": 0.1}
    names = infer(DECOMPOSE, "json", **request, **SLICER).json()["label_names"]
    assert names == {"background": 0, "bone from 0.1": 1}
    segment, fractions = (volume(DECOMPOSE, **request, **more)[0] for more in (SLICER, {}))
    assert segment.any()
    assert np.array_equal(segment, fractions >= 0.1)


def test_a_generated_image_is_the_commands(volume, command, folder):
    written = command("dect_generation", folder / "studies/torso.nii.gz")
    high, affine = volume("dect_generation", image="torso", map="high")
    assert np.abs(high - at_same_positions(written("high"), high.shape, affine)).max() <= 0.51


@pytest.mark.parametrize("bundle", ["downstream_diagnosis", "rawdata_nodule_classification"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_a_lesion_gets_the_commands_probability(infer, run_config, tmp_path, bundle, has_mask):
    row = nodule(tmp_path, "ball", radius=6, centre=(30, -20, 5))
    request = {"files": {"file": row["image"], "label": row["mask"]}}
    if not has_mask:
        row = {"image": row["image"], "x_mm": 32, "y_mm": -19, "z_mm": 5}
        request = {"files": {"file": row["image"]}, "position_mm": "32, -19, 5"}
    write_table(tmp_path / "cases.csv", [row])
    run_config(f"{bundle}/inference", input=tmp_path / "cases.csv", output_dir=tmp_path / "out")
    (row,) = read_table(tmp_path / "out/predictions.csv").rows
    expected = row.number("probability")

    _, suspicious = infer(bundle, "json", **request).json()["prediction"]
    assert suspicious["score"] == pytest.approx(expected, abs=1e-4)


def test_a_class_is_marked_at_the_lesion(volume, tmp_path):
    files = {"file": nodule(tmp_path, "ball", radius=6, centre=(30, -20, 5))["image"]}
    labels, affine = volume("downstream_diagnosis", files=files, position_mm=[36, -25, 5], **SLICER)
    centre = nib.affines.apply_affine(affine, np.argwhere(labels).mean(axis=0))
    assert centre == pytest.approx([36, -25, 5], abs=0.6)


@pytest.mark.parametrize(
    ("bundle", "params", "cause"),
    [
        (DECOMPOSE, {"map": "fat"}, "choose from air"),
        (DECOMPOSE, {"kvp": "$120"}, "kvp takes a number"),
        (DECOMPOSE, {"threshold": 2, "map": "bone", **SLICER}, "threshold is a fraction"),
        ("dect_generation", SLICER, "load the file as a volume"),
        ("downstream_diagnosis", {}, "add a mask or position_mm"),
        ("sandstone_decomposition", {}, "run its inference.json"),
    ],
)
def test_a_bad_request_gets_one_line(infer, bundle, params, cause):
    reply = infer(bundle, "json", image="torso", **params)
    assert reply.status_code == 400
    assert cause in reply.json()["detail"]
