"""He et al.'s classifiers: three on raw data, four on CT, and their residual fusions."""
