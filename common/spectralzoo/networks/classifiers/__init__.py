"""Classifiers of volumes (cases, channels, slices, rows, columns), which give logits."""
