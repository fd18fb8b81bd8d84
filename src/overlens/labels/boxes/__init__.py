"""Data sets of objects, in the formats that detectors are trained from."""
