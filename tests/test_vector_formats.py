"""What every vector format must do, and the styles that QGIS finds in a GeoPackage."""

import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from support import UTM, files_end_at, write_vectors

from overlens.colours import GRADE_COLOURS, STATUS_COLOURS, cover_colours, outline_colours
from overlens.errors import LabelError, OutputError
from overlens.imagery.ground import reproject
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.labels.output import WRITERS, Features, VectorOutput
from overlens.labels.tables import read_table
from overlens.labels.vectors import read_vectors
from overlens.review.result import Result
from overlens.tasks.buildings.statuses import STATUSES

SUFFIXES = list({write: suffix for suffix, write in reversed(WRITERS.items())}.values())
NAMES = ["é <&>", "=1+1", 'a,"b"\nc', "[% 1 %]"]


def squares(count):
    east = 500_000 + 20.5 * np.arange(count)
    return shapely.box(east, 5e6, east + 10, 5e6 + 10)


def write(path, columns, shapes=None, **options):
    shapes = squares(len(next(iter(columns.values())))) if shapes is None else shapes
    types = {name: pyarrow.array(values).type for name, values in columns.items()}
    VectorOutput(path, overwrite=True).write([Features(shapes, columns)], types, UTM, **options)
    return path


def contents(path):
    table = read_table(path)
    shapes = reproject(table.store.as_given(np.arange(len(table.store))), table.store.crs or UTM, UTM)
    return shapely.area(shapes).round(1).tolist(), table.columns["class"].to_pylist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_is_read_back(tmp_path, suffix):
    a, b, c, d = squares(4)
    shapes = np.array([d, a | b, c - c.buffer(-1), None])
    path = write(tmp_path / f"é 1#.2{suffix}", {"class": NAMES}, shapes, keep_order=True)
    areas, names = contents(path)
    assert (areas[:3], names) == ([100, 200, 36], NAMES)
    assert len(read_vectors(path).shapes) == 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # GDAL's
@pytest.mark.parametrize("keep_order", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path, monkeypatch, suffix, keep_order):
    columns, convert = {"class": ["roof"] * 300}, WRITERS[suffix]
    path = write(tmp_path / f"a{suffix}", columns, keep_order=keep_order)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    whole = max(map(len, before.values()))
    for size in (0, whole // 2, whole - 4097, whole - 100, whole - 2):

        def cut_short(journal, draft, size=size):
            with files_end_at(max(size, 0)):
                convert(journal, draft)

        monkeypatch.setitem(WRITERS, suffix, cut_short)
        with pytest.raises(OutputError, match="disk"):
            write(path, columns, keep_order=keep_order)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["a!b.gpkg", "a;b.geojson"])
def test_a_name_is_never_taken_for_another(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    other = write(tmp_path / "b.gpkg", {"class": ["other"]})
    try:
        path = write(tmp_path / name, {"class": ["own"]})
    except OutputError:  # Windows has no such trouble
        (tmp_path / name).write_bytes(b"{}")
        with pytest.raises(LabelError, match="Rename"):
            read_table(tmp_path / name)
    else:
        assert contents(path)[1] == ["own"]
    assert contents(other)[1] == ["other"]


def test_geoparquet_follows_its_standard(tmp_path):
    path = write(tmp_path / "a.parquet", {"class": ["a"]}, np.array([shapely.union_all(squares(2))]))
    table = pyarrow.parquet.read_table(path).append_column("bbox", [[{"xmin": 0.0}]])
    geo = json.loads(table.schema.metadata[b"geo"])
    assert geo["columns"]["geometry"]["geometry_types"] == ["MultiPolygon"]

    def columns_with(**about):
        geo["columns"]["geometry"] |= about
        pyarrow.parquet.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)
        return read_table(path).columns.column_names

    assert columns_with(covering={"bbox": {"xmin": ["bbox", "xmin"]}}) == ["class"]
    with pytest.raises(LabelError, match="Save it with WKB"):
        columns_with(encoding="polygon")
    pyarrow.parquet.write_table(table.replace_schema_metadata(), path)
    with pytest.raises(LabelError, match="Save it as GeoParquet"):
        read_table(path)


def style_of(path):
    """Return the column that is drawn, and each value's colour and label, from the row that QGIS asks for."""
    with closing(sqlite3.connect(path)) as database:
        ((qml,),) = database.execute(
            "SELECT styleQML FROM layer_styles, gpkg_geometry_columns WHERE f_table_schema = '' AND useAsDefault "
            "AND f_table_name = table_name AND f_geometry_column = column_name"
        )
    renderer = ElementTree.fromstring(qml).find("renderer-v2")
    colours, labels = {}, []
    for category in renderer.iterfind("categories/category[@value!='']"):
        colour = renderer.find(f"symbols/symbol[@name='{category.get('symbol')}']//Option[@name='color']").get("value")
        colours[category.get("value")] = tuple(map(int, colour.split(",")[:3]))
        labels.append(category.get("label"))
    return renderer.get("attr"), colours, labels


@pytest.mark.parametrize(
    "columns",
    [
        {"class": ["building"]},
        {"length_m": [1.0] * 4, "class": NAMES},
        {"class": ["house"], "damage": ["destroyed"]},
        {"damage": ["x"], "class": ["a b"], "views": [1], "score": [0.9], "p_pond": [0.1], "p_a_b": [0.9]},
    ],
)
def test_a_style_has_the_colours_of_the_web_map(tmp_path, columns):
    result = Result(path := write(tmp_path / "a.gpkg", columns))
    column, colours, labels = style_of(path)
    classes = result.predictions.classes
    assert column == result.label_column
    assert [colours[name] for name in classes] == outline_colours(classes)
    assert not any("[%" in label for label in labels)


def test_statuses_land_cover_and_bare_shapes_are_styled(tmp_path):
    assert (tuple(GRADE_COLOURS), tuple(STATUS_COLOURS)) == ((*GRADES, NOT_OBSERVED), STATUSES)
    path = tmp_path / "a.gpkg"
    assert style_of(write(path, {"status": ["new"], "class": ["building"]}))[:2] == ("status", STATUS_COLOURS)
    assert style_of(write(path, {"status": ["sold"], "class": ["building"]}))[0] == "class"
    assert style_of(write(path, {"image": ["a.tif"]}))[0] is None
    assert list(style_of(write(path, {"class": ["bell\a", "car"]}))[1]) == ["car"]
    fills = {"grass": (0, 110, 0), "wood": (0, 102, 0)}
    write(path, {"class": ["grass", "grass", "wood"], "area_m2": [1.0, 1.0, 9.0]}, fills=fills)
    assert list(style_of(path)[1].values()) == cover_colours([fills["wood"], fills["grass"]])


@pytest.mark.parametrize("stem", ["a", "layer_styles", "gpkg_a", "sqlite_a"])
def test_the_styles_are_never_taken_for_the_layer(tmp_path, stem):
    path = write(tmp_path / f"{stem}.gpkg", {"class": ["a"]})
    assert pyogrio.list_layers(path)[:, 1].tolist() == ["Polygon", None]
    assert contents(path) == ([100], ["a"])
    write_vectors(path, squares(2), UTM, layer="more")
    with pytest.raises(LabelError, match=f"polygons: _?{stem}, more. Choose"):
        read_vectors(path)
