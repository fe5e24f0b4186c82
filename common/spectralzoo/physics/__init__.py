"""X-ray physics: materials, spectra, bases and the inversions built on them."""
