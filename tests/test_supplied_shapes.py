import csv
import datetime
import json

import numpy as np
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from support import write_vectors

import overlens
from overlens.errors import LabelError
from overlens.imagery.ground import WGS84, reproject
from overlens.labels.tables import read_table


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".fgb", ".shp", ".csv", ".parquet"])
def test_order_and_columns_are_kept_in_every_format(disaster, tmp_path, suffix):
    first = disaster.shapes
    shapes = [
        first[9],
        shapely.MultiPolygon([first[0], first[3]]),
        None,
        shapely.affinity.translate(first[1], 9e3),
        first[2],
    ]
    own = {
        "id": [2**40, 4, None, 2, 1],
        "Damage": ["old", "=1+1", None, "é", ""],
        "fid": [7, 7, 7, 7, 7],
        "tags": [["a"], [], None, ["b", "c"], ["d"]],
        "built": [datetime.date(1990, 1, 2)] * 5,
    }
    table = pyarrow.table(
        own | {"geometry": pyarrow.array(shapely.to_wkb(reproject(shapes, disaster.crs, WGS84)), "binary")}
    )
    geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}}
    pyarrow.parquet.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "in.parquet")
    path = tmp_path / f"out{suffix}"
    overlens.damage(disaster.post, path, footprints=tmp_path / "in.parquet", model=disaster.model)

    if suffix == ".csv":
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        assert rows[1]["input_Damage"] == "'=1+1"
    else:
        rows = read_table(path).columns.to_pylist()
        assert [row["id"] for row in rows] == own["id"]
        assert [row["input_Damage"[: 10 if suffix == ".shp" else None]] for row in rows][:4] == own["Damage"][:4]
    assert [row["damage"] for row in rows] == ["destroyed", "destroyed", "not-observed", "not-observed", "no-damage"]


def test_no_footprints_give_an_empty_layer(assess, disaster, tmp_path):
    summary, shapes, columns = assess(footprints=write_vectors(tmp_path / "none.gpkg", [], disaster.crs))
    assert (summary["buildings"], len(shapes)) == (0, 0)
    assert "damage" in columns


def test_a_geopackages_own_key_is_a_column(tmp_path):
    boxes = shapely.box([0, 2], 0, [1, 3], 1)
    path = write_vectors(tmp_path / "a.gpkg", boxes, columns={"parcel": [5, 9]}, layer_options={"FID": "parcel"})
    assert read_table(path).columns.to_pydict() == {"parcel": [5, 9]}


def test_feature_ids_are_kept_unless_they_only_number_the_rows(tmp_path):
    for ids, expected in (([1000, 1007], {"fid": [1000, 1007]}), ([1, 2], {})):
        path = write_vectors(tmp_path / f"{ids[0]}.gpkg", shapely.box([0, 2], 0, [1, 3], 1), columns={"fid": ids})
        assert read_table(path).columns.to_pydict() == expected


def test_a_shapefile_without_a_code_page_and_a_cadastre_lose_nothing(tmp_path):
    columns = {"building": ["Niño", None], "landuse": ["a", "b"]}
    path = write_vectors(tmp_path / "a.shp", shapely.box([0, 2], 0, [1, 3], 1), columns=columns, encoding="cp1252")
    assert read_table(path).columns.to_pydict() == columns
    path.with_suffix(".cpg").unlink()
    assert read_table(path, buildings=True).columns.to_pydict() == columns


def test_curves_are_read_as_polygons(tmp_path):
    (tmp_path / "a.csv").write_text('WKT,n\n"CURVEPOLYGON(CIRCULARSTRING(0 0,2 0,0 0))",1\n')
    assert read_table(tmp_path / "a.csv").store.repaired(np.arange(1))[0].area == pytest.approx(np.pi, rel=0.01)


def test_an_openstreetmap_file_gives_its_buildings(assess, disaster, tmp_path):
    nodes, ways = ['<node id="1" lat="0" lon="0"><tag k="amenity" v="cafe"/></node>'], []
    tags = [("building", "yes"), ("building", "house"), ("landuse", "grass"), ("building", "no"), ("highway", "path")]
    for way, (shape, (key, value)) in enumerate(
        zip(reproject(disaster.shapes, disaster.crs, WGS84), tags, strict=False), 1
    ):
        ids = range(len(nodes) + 1, len(nodes) + len(shape.exterior.coords))
        nodes += [
            f'<node id="{i}" lat="{y}" lon="{x}"/>' for i, (x, y) in zip(ids, shape.exterior.coords, strict=False)
        ]
        members = "".join(f'<nd ref="{i}"/>' for i in (*ids, ids[0]))
        ways.append(f'<way id="{way}">{members}<tag k="{key}" v="{value}"/></way>')
    (tmp_path / "map.osm").write_text(f'<?xml version="1.0"?><osm version="0.6">{"".join(nodes + ways)}</osm>')
    _, _, columns = assess(footprints=tmp_path / "map.osm")
    assert columns["osm_way_id"].tolist() == ["1", "2"]
    assert columns["damage"].tolist() == disaster.grades[:2]


def test_an_export_with_mixed_geometry_gives_its_buildings(assess, disaster, tmp_path):
    a, b, c = reproject(disaster.shapes[:3], disaster.crs, WGS84)
    tags = {"@id": ["node/1", "way/2", "way/3", "way/4", "way/5"], "building": ["yes", "yes", None, None, "school"]}
    summary, _, columns = assess(
        footprints=write_vectors(tmp_path / "a.geojson", [a.centroid, a, b.exterior, b, c], WGS84, tags)
    )
    assert columns["@id"].tolist() == ["way/2", "way/5"]
    assert len(summary["notes"]) == 2


def test_the_layer_of_buildings_is_chosen_among_many(tmp_path):
    path, boxes = tmp_path / "osm.gpkg", shapely.box([0, 2, 4], 0, [1, 3, 5], 1)
    write_vectors(path, boxes, layer="landuse")
    write_vectors(path, boxes[:1], layer="water")
    with pytest.raises(LabelError, match=r"landuse, water\. Choose one with --layer"):
        read_table(path, buildings=True)
    write_vectors(path, boxes[:2], layer="gis_osm_buildings_a_free")
    assert len(pyogrio.list_layers(path)) == 3
    assert len(read_table(path, buildings=True).store) == 2
