"""MONAI's own tools accept each bundle."""

import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import monai.bundle
import pytest
import torch
from monai.data import load_net_with_metadata

from spectralzoo import __version__, cli
from spectralzoo.io.bundles import installed_bundles

BUNDLES = installed_bundles()
# The mandatory keys of MONAI's bundle specification.
METADATA_KEYS = {
    *("version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"),
    *("task", "description", "authors", "copyright", "network_data_format"),
}
TENSOR_KEYS = {
    *("type", "format", "modality", "num_channels", "spatial_shape", "dtype", "value_range"),
    *("is_patch_data", "channel_def"),
}

each_bundle = pytest.mark.parametrize("bundle", BUNDLES.values(), ids=BUNDLES)


def read_metadata(bundle):
    return json.loads((bundle / "configs/metadata.json").read_bytes())


def inference(bundle):
    return str(bundle / "configs/inference.json")


def download(archive, bundle_dir):
    """Serve an archive on this machine, and fetch it with MONAI's command."""
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        flags = ["--name", archive.stem, "--url", url, "--bundle_dir", bundle_dir]
        try:
            subprocess.run([sys.executable, "-m", "monai.bundle", "download", *flags], check=True)
        finally:
            server.shutdown()


@each_bundle
def test_the_metadata_follows_the_specification(bundle):
    metadata = read_metadata(bundle)
    assert metadata.keys() >= METADATA_KEYS
    assert (metadata["name"], (bundle / "LICENSE").is_file()) == (bundle.name, True)
    assert metadata["version"] in metadata["changelog"]
    assert metadata["required_packages_version"]["spectralzoo"] == __version__
    formats = metadata["network_data_format"]
    for tensor in (formats["inputs"]["image"], formats["outputs"]["pred"]):
        assert tensor.keys() == TENSOR_KEYS
        assert tensor["type"] in ("image", "series", "tuples", "probabilities")
        assert list(tensor["channel_def"]) == list(map(str, range(tensor["num_channels"])))


@each_bundle
def test_properties_and_shapes_are_as_monai_expects(bundle):
    workflow = monai.bundle.create_workflow(config_file=inference(bundle), workflow_type="infer")
    assert workflow.check_properties() == []
    meta_file = str(bundle / "configs/metadata.json")
    monai.bundle.verify_net_in_out("network_def", meta_file, inference(bundle), device="cpu")


@each_bundle
@torch.no_grad()
def test_the_loaded_and_the_exported_network_agree_at_any_size(bundle, tmp_path):
    network = monai.bundle.load(bundle.name, bundle_dir=bundle.parent, device="cpu").eval()
    torch.testing.assert_close(network.state_dict(), torch.load(bundle / "models/model.pt"))

    path = tmp_path / "model.ts"
    monai.bundle.ckpt_export(filepath=path, config_file=inference(bundle), bundle_root=str(bundle))
    exported, metadata, _ = load_net_with_metadata(str(path))

    image = metadata["network_data_format"]["inputs"]["image"]
    is_hu = image["format"] == "hounsfield"
    torch.manual_seed(0)
    for batch, side, physics in [(1, 32, ()), (2, 45, (0.9, (3.0, 2.5)) * is_hu)]:
        shape = [*image["spatial_shape"][:-2], side, side + 3]
        images = torch.randn(batch, image["num_channels"], *shape) * (200 if is_hu else 1)
        expected = network(images, *physics)
        torch.testing.assert_close(exported(images, *physics), expected, atol=1e-4, rtol=1e-4)


def test_an_archive_is_downloaded_and_runs(run_config, torso, tmp_path):
    cli.main(["export", "mmdx_decomposition", str(tmp_path / "site"), "--zip"])
    download(tmp_path / "site/mmdx_decomposition.zip", tmp_path / "bundles")

    config = tmp_path / "bundles/mmdx_decomposition/configs/inference.json"
    run_config(config, input=torso, output_dir=tmp_path / "theirs")
    run_config("mmdx_decomposition/inference", input=torso, output_dir=tmp_path / "ours")
    theirs, ours = (tmp_path / name / "torso/bone.nii.gz" for name in ("theirs", "ours"))
    assert theirs.read_bytes() == ours.read_bytes()
