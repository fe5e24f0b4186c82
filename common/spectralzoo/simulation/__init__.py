"""Phantoms, and the noisy scans that a scanner would make of them."""
