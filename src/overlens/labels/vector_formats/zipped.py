"""A zip archive of vectors, most often of a Shapefile. It is only read."""

from overlens.labels.vector_formats import Format, shapefile

FORMAT = Format((".zip",), shapefile.read, in_folders=False)
