"""Time the Python API and MONAI Label, beside the two networks alone on the same slices."""

import json
import tempfile
from functools import partial
from pathlib import Path

import monai.bundle
import torch

from spectralzoo import api
from spectralzoo.io.discovery import open_scan
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.workflows.demo import write_torso_scan
from tests.benchmarks.bench_command import BUNDLE
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.ecosystem.label_server import INSTALLED, label_server

LENGTHS = (4, 40)

_once = partial(median_seconds, repeats=1, warmups=0)


def main(unit):
    print_heading("Python API and MONAI Label", "slices", "seconds", "units/slice", "x networks")
    with tempfile.TemporaryDirectory() as name:
        scans = {slices: Path(name, f"studies/{slices}.nii.gz") for slices in LENGTHS}
        for slices, path in scans.items():
            write_torso_scan(path, slices, seed=7)
        limit = _network_seconds(open_scan(scans[LENGTHS[0]]))

        def report(task, slices, seconds):
            ratios = f"{seconds / slices / unit:.3f}", f"{seconds / slices / limit:.2f}"
            print_row(task, slices, f"{seconds:.2f}", *ratios)

        report("The networks alone", 1, limit)
        load = partial(api.load, BUNDLE, device="cpu")
        print_row("api.load", "", f"{median_seconds(load, repeats=3, warmups=1):.2f}", "", "")
        model = load()
        model(scans[LENGTHS[0]])
        for slices, path in scans.items():
            scan = open_scan(path)
            call = partial(model, scan.read(), spacing_mm=(scan.slice_mm, *scan.pixel_mm))
            report("API, array to five maps", slices, _once(call))

        if not INSTALLED.exists():
            print("MONAI Label is skipped: `make test-label` builds its environment.")
            return
        with label_server(Path(name)) as server:
            first = _once(partial(_request, server, LENGTHS[0], "dominant"))
            report("MONAI Label, first request", LENGTHS[0], first)
            for slices in LENGTHS:
                for choice in ("dominant", "bone"):
                    seconds = _once(partial(_request, server, slices, choice))
                    report(f"MONAI Label, {choice}", slices, seconds)


def _network_seconds(scan):
    network = monai.bundle.load(BUNDLE.name, bundle_dir=BUNDLE.parent, device="cpu").eval()
    image = torch.from_numpy(scan.read()[:1, None])
    with mixed_precision("cpu"):
        return median_seconds(partial(network, image, pixel_mm=scan.pixel_mm), repeats=7)


def _request(server, image, choice):
    session, url = server
    form = {"params": json.dumps({"map": choice, "device": "cpu", "result_extension": ".nrrd"})}
    query = {"image": image, "output": "image"}
    session.post(f"{url}/infer/{BUNDLE.name}", params=query, data=form).raise_for_status()
