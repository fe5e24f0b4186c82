"""DICOM in and out: headers, series, pixels, and the objects that we write."""
