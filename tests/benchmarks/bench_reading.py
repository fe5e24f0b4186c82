"""Reading against ITK's series reader, the growth of indexing, and the cost of writing."""

import tempfile
import time
from functools import partial
from pathlib import Path

import itk
import numpy as np
from pydicom import uid

from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.maps import MapSpec, open_writer
from tests.benchmarks.yardstick import print_heading, print_row
from tests.io.synthetic import ct_slice, save

SLICES = 300


def torso_like():
    """A noisy 512 x 512 ellipse in air, which compresses about as well as a real slice."""
    rows, columns = np.indices((512, 512)) - 255.5
    hu = np.where(np.hypot(rows / 160, columns / 220) < 1, 40, -1000)
    hu = hu + np.random.default_rng(0).normal(0, 12, hu.shape)
    return np.where(np.hypot(rows, columns) < 256, hu, -3024)


def write_series(folder, dataset, slices):
    def images():
        for index in range(slices):
            dataset.SOPInstanceUID = uid.generate_uid()
            dataset.InstanceNumber = index + 1
            dataset.ImagePositionPatient = [-200, -200, 2.5 * index]
            yield dataset

    return save(folder, images())


def read_with_itk(folder):
    names = itk.GDCMSeriesFileNames.New(Directory=str(folder)).GetInputFileNames()
    itk.ImageSeriesReader[itk.Image[itk.F, 3]].New(FileNames=names).Update()


def read_with_ours(folder):
    open_scan(folder).read()


def index_trees(trees):
    for tree in trees:
        find_cases(tree)


def read_and_write(folder, output_format):
    """Five maps that are noisy wherever the scan is, which is the worst case for deflate."""
    scan = open_scan(folder)
    specs = [MapSpec(f"map{n}", "fraction", "", estimated=True) for n in range(5)]
    with (
        tempfile.TemporaryDirectory() as out,
        open_writer(output_format, scan, Path(out), specs) as writer,
    ):
        for slab in scan.slabs(8):
            writer.write(np.broadcast_to((slab + 1100) / 2000, (5, *slab.shape)))


def best_seconds(jobs, repeats=3, clock=time.perf_counter):
    """The shortest time of each job. They take turns, so that a busy moment hits them alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        start = clock()
        jobs[index]()
        times[repeat, index] = clock() - start
    return times.min(axis=0)


def reading(root, slices, clock):
    print_heading(f"Reading {slices} slices", "ms a slice", "ITK", "ours / ITK", "at most")
    for name, syntax in [("plain", None), ("JPEG 2000", uid.JPEG2000Lossless)]:
        dataset = ct_slice((0, 0, 0), hu=torso_like())
        if syntax:
            dataset.compress(syntax)
        folder = write_series(root / name, dataset, slices)
        jobs = [partial(read, folder) for read in (read_with_ours, read_with_itk)]
        ours, theirs = 1000 / slices * best_seconds(jobs, 2 if syntax else 5, clock)
        print_row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", "1")


def indexing(root, clock):
    print_heading("Indexing a tree", "s, 500 files", "s, 5,000", "ratio", "at most")
    for name, series in [("more series", (10, 100)), ("longer series", (2, 2))]:
        trees = [root / name / "small", root / name / "large"]
        for tree, count, files in zip(trees, series, (500, 5000), strict=True):
            for number in range(1, count + 1):
                dataset = ct_slice((0, 0, 0), SeriesNumber=number)
                write_series(tree / f"p{number}", dataset, files // count)
        # The small tree is indexed ten times over, so that both jobs meet as much noise.
        jobs = [partial(index_trees, [trees[0]] * 10), partial(index_trees, trees[1:])]
        small, large = best_seconds(jobs, repeats=2, clock=clock) / (10, 1)
        print_row(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", "11")


def writing(folder, slices):
    print_heading("Reading and writing five maps", "CPU ms/slice")
    for output_format in ("nifti", "dicom"):
        job = partial(read_and_write, folder, output_format)
        (seconds,) = best_seconds([job], repeats=2, clock=time.process_time)
        print_row(output_format, f"{1000 * seconds / slices:.1f}")


def main(slices=SLICES, clock=time.perf_counter):
    """On a busy machine, pass `time.process_time` as the clock."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        reading(root, slices, clock)
        indexing(root, clock)
        writing(root / "plain", slices)


if __name__ == "__main__":
    main()
