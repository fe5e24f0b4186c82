"""Simulated rock cores and their spectral micro-CT scans."""
