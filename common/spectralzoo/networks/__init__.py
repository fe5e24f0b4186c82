"""Network architectures, one sub-package each."""
