"""One table of every config and interface, on a small input and on ten times as much."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import tifffile
from mlflow import MlflowClient

from spectralzoo.io.bundles import installed_bundles
from spectralzoo.io.discovery import open_scan
from tests.benchmarks import bench_diagnosis, bench_rawdata, inputs, interfaces
from tests.benchmarks.measure import command, measure
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.ecosystem.label_server import INSTALLED

MMDX, DECT, ROCK = "mmdx_decomposition", "dect_generation", "sandstone_decomposition"
DIAGNOSIS, RAWDATA = "downstream_diagnosis", "rawdata_nodule_classification"


@dataclass(frozen=True)
class Job:
    """`flags(folder, count)` writes the input, and `peer(flags, count)` gives a name and seconds.

    Without a peer, the limit is the time spent inside the networks.
    """

    name: str
    count: int
    items: str
    flags: Callable
    peer: Callable | None = None
    interface: Callable | None = None

    def work(self, flags, folder):
        if self.interface:
            return partial(self.interface, *flags.values())
        return partial(command, self.name, **flags, device="cpu", output_dir=folder / "out")


def main(unit, only=""):
    configs = {
        f"{name}/{path.stem}"
        for name, folder in installed_bundles().items()
        for path in folder.glob("configs/*.json")
        if path.stem != "metadata"
    }
    assert configs <= {job.name for job in JOBS}, "A config has no job."
    headings = "small input", "units", "10 x, units", "peak GB", "data wait", "limit, units", "of"
    print_heading("After importing MONAI", *headings)
    for job in JOBS:
        if only in job.name:
            _report(job, unit)

    print_heading("inference on the least input", "seconds")
    for bundle, flags in LEAST_INPUTS.items():
        with tempfile.TemporaryDirectory() as name:
            work = partial(command, f"{bundle}/inference", device="cpu", **flags(Path(name)))
            times = [measure(partial(work, output_dir=Path(name, out))).seconds for out in "abc"]
        print_row(bundle, f"{np.median(times):.1f}")


def _report(job, unit):
    units = []
    for count in (job.count, 10 * job.count):
        with tempfile.TemporaryDirectory() as name:
            flags = job.flags(Path(name), count)
            found = measure(job.work(flags, Path(name)))
            units.append(f"{found.seconds / unit:.0f}")
            if count > job.count:
                wait = _data_wait(Path(name, "out")) if "max_steps" in flags else ""
                flags["output_dir"] = Path(name, "out")
                peer, seconds = job.peer(flags, count) if job.peer else ("networks", None)
    limit = f"{(seconds or found.network_seconds) / unit:.1f}"
    size = f"{job.count:,} {job.items}"
    print_row(job.name, size, *units, f"{found.peak_gb:.2f}", wait, limit, peer)


def _data_wait(output):
    """The largest share of a step in which one of the command's trainings waited."""
    client = MlflowClient(f"sqlite:///{output}/mlflow.db")
    (run,) = client.search_runs([one.experiment_id for one in client.search_experiments()])
    return f"{max(v for name, v in run.data.metrics.items() if name.endswith('data_wait')):.0%}"


def _steps(**flags):
    return lambda _, count: {"max_steps": count, **flags}


def _trained_on_nodules(**flags):
    return lambda folder, count: {**inputs.nodules(folder, count), "max_steps": count // 2, **flags}


def _projected(folder, views_per_turn):
    return {**inputs.scan(folder, 20), "views_per_turn": views_per_turn}


def _raw_data(folder, views_per_turn):
    flags = _projected(folder, views_per_turn) | inputs.ball(folder, 12)
    measure(partial(command, f"{RAWDATA}/simulate", **flags, output_dir=folder))
    return {"input": folder / "scan/rawdata.nii", "mask": flags["mask"]}


def _logged_model(folder, slices):
    weights = installed_bundles()[MMDX] / "models/model.pt"
    flags = {"weights": weights, "max_steps": 0, "torsos": 1, "output_dir": folder}
    measure(partial(command, f"{MMDX}/train", **flags))
    (model,) = folder.glob("mlartifacts/**/MLmodel")
    return {**inputs.scan(folder, slices), "model": str(model.parent)}


def _reading_pair(flags, _):
    images = (nibabel.load(flags[name]) for name in ("input", "input_high"))
    return "nibabel's read", median_seconds(lambda: [i.get_fdata() for i in images], 1, 0)


def _reading_core(flags, _):
    paths = list(flags["input"].iterdir())
    return "tifffile's read", median_seconds(lambda: list(map(tifffile.imread, paths)), 1, 0)


def _bootstrap_loop(_, cases):
    return "scikit-learn", 100 * bench_diagnosis.loop_seconds(cases, samples=20)


def _rtk(flags, _):
    views = nibabel.load(flags["output_dir"] / "scan/rawdata.nii").shape[-1]
    scan = open_scan(flags["input"])
    return "RTK", views / bench_rawdata.rates(scan.read(), scan.pixel_mm[0], scan.slice_mm, 8)[1]


def _saving_views(flags, _):
    (path,) = flags["output_dir"].glob("*/lesion_rawdata.nii.gz")
    views = nibabel.Nifti1Image(nibabel.load(path).get_fdata(dtype=np.float32), None)
    return "nibabel's save", median_seconds(partial(nibabel.save, views, path), 1, 0)


def _command(flags, _):
    flags = {"input": flags["input"], "output_dir": flags["output_dir"], "device": "cpu"}
    return "the command", measure(partial(command, f"{MMDX}/inference", **flags)).seconds


JOBS = [
    Job(f"{MMDX}/inference", 20, "slices", inputs.scan),
    Job(f"{MMDX}/calibrate", 10, "slices", inputs.rods, _reading_pair),
    Job(f"{MMDX}/train", 10, "steps", _steps(torsos=4)),
    Job(f"{MMDX}/evaluate", 4, "slices", lambda _, count: {"torsos": count, "compare": []}),
    Job(f"{DECT}/inference", 20, "slices", inputs.scan),
    Job(f"{DECT}/train", 10, "steps", _steps(torsos=4)),
    Job(f"{DECT}/evaluate", 4, "slices", lambda _, count: {"torsos": count}),
    Job(f"{ROCK}/inference", 20, "slices", inputs.core),
    Job(f"{ROCK}/calibrate", 20, "slices", inputs.core_with_regions, _reading_core),
    Job(f"{ROCK}/train", 10, "steps", _steps(scans=4, hrnet_steps=20)),
    Job(f"{ROCK}/evaluate", 4, "scans", lambda _, count: {"scans": count}),
    Job(f"{DIAGNOSIS}/inference", 40, "nodules", inputs.nodules),
    Job(f"{DIAGNOSIS}/evaluate", 40, "nodules", inputs.nodules),
    Job(f"{DIAGNOSIS}/train", 40, "nodules", _trained_on_nodules()),
    Job(f"{DIAGNOSIS}/study", 40, "nodules", _trained_on_nodules()),
    Job(f"{DIAGNOSIS}/compare", 10_000, "rows", inputs.probabilities, _bootstrap_loop),
    Job(f"{RAWDATA}/simulate", 100, "views a turn", _projected, _rtk),
    Job(f"{RAWDATA}/locate", 100, "views a turn", _raw_data, _saving_views),
    Job(f"{RAWDATA}/inference", 40, "nodules", inputs.nodules),
    Job(f"{RAWDATA}/evaluate", 40, "nodules", inputs.nodules),
    Job(f"{RAWDATA}/train", 40, "nodules", _trained_on_nodules()),
    Job(
        f"{RAWDATA}/study", 40, "nodules", _trained_on_nodules(network="resnet18", ct_model="ctm3")
    ),
    Job("Python API", 20, "slices", inputs.scan, interface=interfaces.python_api),
    Job("MLflow model", 20, "slices", _logged_model, interface=interfaces.mlflow_model),
]
if INSTALLED.exists():  # By ``make test-label``.
    JOBS.append(
        Job(
            "MONAI Label",
            20,
            "slices",
            lambda folder, count: {**inputs.scan(folder, count), "folder": folder},
            _command,
            interfaces.monai_label,
        )
    )

LEAST_INPUTS = {
    MMDX: partial(inputs.scan, slices=1, size=64),
    DECT: partial(inputs.scan, slices=1, size=64),
    ROCK: partial(inputs.core, slices=1, shape=(64, 64)),
    DIAGNOSIS: partial(inputs.nodules, count=1),
    RAWDATA: partial(inputs.nodules, count=1),
}
