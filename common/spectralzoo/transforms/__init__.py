"""MONAI dictionary transforms on slabs, shaped (slices, channels, rows, columns)."""
