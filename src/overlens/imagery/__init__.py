"""Rasters in: any file GDAL opens becomes RGB pixels on a north-up grid."""
