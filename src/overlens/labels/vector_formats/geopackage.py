"""GeoPackage, with a style that QGIS applies when it opens the layer."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from overlens.labels import ogr
from overlens.labels.rows import Journal
from overlens.labels.styles import style_for
from overlens.labels.vector_formats import Format

_RESERVED = re.compile("gpkg|sqlite_|rtree_|layer_styles$", re.IGNORECASE)
_STYLES = """
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30),
    ui TEXT(30), update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
)"""


def _write(journal: Journal, path: Path) -> None:
    layer = f"_{path.stem}" if _RESERVED.match(path.stem) else path.stem
    ogr.write(journal, path, "GPKG", layer=layer)
    ogr.require_last_row(journal, path)
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")  # it is a draft
            _require_index(database, layer, journal)
            _add_style(database, layer, journal)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def _require_index(database: sqlite3.Connection, layer: str, journal: Journal) -> None:
    """GDAL builds it last. With a part of it, a GIS would draw only some of the features."""
    entries = database.execute(f"SELECT count(*) FROM {_quoted(f'rtree_{layer}_geom_rowid')}").fetchone()[0]
    ogr.require_whole(entries >= journal.ends_in_shape)


def _add_style(database: sqlite3.Connection, layer: str, journal: Journal) -> None:
    """Store it as QGIS itself does. GDAL lists the table after the layer, which stays the one that is read."""
    columns = journal.batches.schema.names
    size = "total(area_m2)" if journal.fills and "area_m2" in columns else "count(*)"

    def values_of(column: str) -> list[str]:
        rows = database.execute(f"SELECT {_quoted(column)} FROM {_quoted(layer)} GROUP BY 1 ORDER BY {size} DESC")
        return [str(value) for (value,) in rows if value not in (None, "")]

    database.execute(_STYLES)
    database.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES (?, 'attributes', ?)",
        ["layer_styles"] * 2,
    )
    database.execute(
        "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, "
        "styleQML, useAsDefault) VALUES ('', '', ?, 'geom', 'overlens', ?, 1)",
        (layer, style_for(columns, values_of, journal.fills)),
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


FORMAT = Format((".gpkg",), ogr.read, _write, companions=(".gpkg-wal", ".gpkg-shm", ".gpkg-journal"))
