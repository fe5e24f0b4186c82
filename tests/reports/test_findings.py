from spectralzoo.reports.findings import estimate


def test_a_perfect_score_claims_no_certainty():
    assert estimate({"auroc": 1.0, "auroc_ci": [1.0, 1.0]}, "auroc") == "1.000 (no interval)"
    assert estimate({"auroc": 0.9, "auroc_ci": [0.7, 1.0]}, "auroc") == "0.900 (0.700 to 1.000)"
