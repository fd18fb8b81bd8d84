"""KML and GML, which are only read."""

from overlens.labels import ogr
from overlens.labels.vector_formats import Format

FORMAT = Format((".kml", ".gml"), ogr.read)
