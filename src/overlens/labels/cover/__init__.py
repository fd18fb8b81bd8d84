"""Land-cover labels: masks, label rasters and polygons become a class for each pixel."""
