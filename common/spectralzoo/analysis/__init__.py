"""Measurements of images and maps."""
