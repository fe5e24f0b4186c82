"""Score the networks on real scans, beside the best per-voxel lookup."""

from pathlib import Path

from tests.accuracy import checks
from tests.benchmarks.yardstick import print_heading, print_row

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
THRESHOLDS_HU = (57, 100, 130, 160, 200, 300, 450, 600)


def main(weights):
    if not DATA.is_dir():
        print("\nThe tissue scores need the real scans in ../shared/data.")
        return
    scans, ours = DATA / "ct_test", checks.networks(weights)
    rows = {
        f"Tissues, {name}": (scans, scans / "rois.csv", alter, checks.holds)
        for name, alter in checks.VARIANTS.items()
    }
    rows["Generated pairs"] = (scans, scans / "rois.csv", checks.unchanged, checks.pair_holds)
    rows["Unenhanced"] = (DATA, checks.UNENHANCED_ROIS, checks.unchanged, checks.unenhanced_holds)

    def passes(method, row):
        *where, holds = row
        return [holds(region) for region in checks.measure(method, *where)]

    # The lookup may choose its threshold on the very regions that score it.
    first = next(iter(rows.values()))
    threshold = max(THRESHOLDS_HU, key=lambda hu: sum(passes(checks.lookup(hu), first)))
    baseline = checks.lookup(threshold)
    print_heading("Regions that hold", "of", "networks", f"lookup at {threshold} HU")
    for name, row in rows.items():
        passed = passes(ours, row)
        print_row(name, len(passed), sum(passed), sum(passes(baseline, row)))

    print_heading("Flips between slices", "networks", "largest mm²", "lookup", "largest mm²")
    for name in ("abdomen_portal", "chest_contrast"):
        results = (checks.flips(method, scans / name) for method in (ours, baseline))
        print_row(name, *(c for share, area in results for c in (f"{share:.1%}", f"{area:.0f}")))
