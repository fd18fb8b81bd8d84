"""Files past a limit are refused, no file acts outside the output, and no parser fails with anything but a message."""

import json
import re
import struct
import zipfile
from contextlib import suppress
from types import SimpleNamespace

import onnx
import pyarrow.parquet
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CARD, DAMAGE_CARD, command, painted, write_brightness_model, write_vectors

import overlens
from overlens.errors import ImageryError, LabelError, ModelError, OverlensError
from overlens.imagery.source import open_source
from overlens.imagery.viewing import find_viewing
from overlens.labels import wkb
from overlens.labels.boxes.families import read_hierarchy
from overlens.labels.boxes.formats import formats
from overlens.labels.boxes.formats.yolo import list_yaml
from overlens.labels.boxes.layouts import open_boxes
from overlens.labels.boxes.listing import list_files
from overlens.labels.boxes.submissions import Submission
from overlens.labels.cover.table import read_class_table
from overlens.labels.tables import read_table
from overlens.labels.vectors import read_vectors
from overlens.models.card import parse_card
from overlens.models.dense import Model
from overlens.models.graphs import Graph, read_graph
from overlens.scoring.coco_files import read_coco
from overlens.scoring.spacenet import compare_spacenet
from overlens.synthesis.solids.obj import read_obj
from overlens.training.buildings.config import BuildingsConfig
from overlens.training.config import NetworkConfig, read_config
from overlens.training.parents import inherited_design

DEEP = "[" * 100_000
HOUSE = shapely.box(0, 0, 10, 10)
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 32, "height": 32}],
    "categories": [{"id": 1, "name": "car"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 9, 9], "segmentation": [[1, 2, 9, 2, 9, 9]]}],
}


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def vrt(path, width=32, height=32, inside="", kind="VRTSourcedRasterBand"):
    band = f'<VRTRasterBand dataType="Byte" band="1" subClass="{kind}">{inside}</VRTRasterBand>'
    return write(path, f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{band}</VRTDataset>')


def member(name):
    return f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename></SimpleSource>'


def hollow_tiff(path, width, height, **layout):
    rasterio.open(
        path, "w", "GTiff", width, height, 3, dtype="uint16", sparse_ok=True, compress="lzw", **layout
    ).close()
    return str(path)


def with_image(folder):
    painted([], (32, 32)).but(transform=None, crs=None).save(folder / "a.png")
    return folder


def test_rasters_of_real_size_open_and_absurd_ones_do_not(tmp_path):
    assert open_source(str(vrt(tmp_path / "a.vrt", 100_000, 100_000))).width == 100_000
    assert open_source(hollow_tiff(tmp_path / "a.tif", 40_000, 25_000, blockysize=256)).storage.strip
    for size in ((2_000_000, 2_000_000), (2_000_000_000, 1)):
        with pytest.raises(ImageryError, match=r"b\.vrt is .* limit .* Split it"):
            open_source(str(vrt(tmp_path / "b.vrt", *size)))
    with pytest.raises(ImageryError, match=r"b\.tif is stored in strips or tiles of 1\.9 GB.* Tile it"):
        open_source(hollow_tiff(tmp_path / "b.tif", 40_000, 25_000, blockysize=8000))


@pytest.mark.parametrize(
    ("inside", "kind", "cause"),
    [
        (member("a.vrt"), "VRTSourcedRasterBand", "Recursion"),
        ("<a>" * 20_000, "VRTSourcedRasterBand", "depth"),
        (
            "<PixelFunctionType>f</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>"
            "<PixelFunctionCode>def f(bands, out, *more, **named): out[:] = 9</PixelFunctionCode>",
            "VRTDerivedRasterBand",
            "Python code",
        ),
    ],
    ids=["itself", "deep", "python"],
)
def test_a_vrt_neither_loops_nor_runs_code(tmp_path, bright, inside, kind, cause):
    with pytest.raises(ImageryError, match=cause):
        overlens.buildings(vrt(tmp_path / "a.vrt", inside=inside, kind=kind), tmp_path / "a.gpkg", model=bright)


def test_a_raster_that_would_write_a_cache_is_refused(tmp_path, bright):
    files = f"<DataFile>{tmp_path / 'stray.dat'}</DataFile><IndexFile>{tmp_path / 'stray.idx'}</IndexFile>"
    raster = f'<Raster><Size x="32" y="32" c="3"/><Compression>NONE</Compression>{files}</Raster>'
    source = f"<CachedSource><Source>{with_image(tmp_path) / 'a.png'}</Source></CachedSource>"
    with pytest.raises(ImageryError, match="instructions for GDAL"):
        open_source(str(write(tmp_path / "b.tif", f"<MRF_META>{source}{raster}</MRF_META>")))
    outer = vrt(tmp_path / "c.vrt", inside=member("b.tif"))
    assert command("buildings", outer, "-o", tmp_path / "c.gpkg", "--model", bright).returncode == 2
    assert not list(tmp_path.glob("stray*"))


@pytest.mark.parametrize("read", [read_vectors, read_table])
def test_vectors_cannot_run_sql(tmp_path, read):
    source = f"<SrcDataSource>{write_vectors(tmp_path / 'a.gpkg', [HOUSE])}</SrcDataSource>"
    layer = f"<OGRVRTLayer name='a'>{source}<SrcSQL>VACUUM INTO '{tmp_path / 'stray'}'</SrcSQL></OGRVRTLayer>"
    path = write(tmp_path / "b.geojson", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.write(path, path.name)
    for file in (path, tmp_path / "b.zip"):
        with pytest.raises(LabelError, match="instructions for GDAL"):
            read(file)
    assert not (tmp_path / "stray").exists()


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [("../a.geojson", 2, "leads out"), ("a.zip", 2, "no vector file"), ("a.geojson", 3 * 10**9, "unpacks to 3.0 GB")],
)
def test_archives(tmp_path, name, size, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "{}")
        archive.getinfo(name).file_size = size
    with pytest.raises(LabelError, match=cause):
        read_vectors(tmp_path / "a.zip")


@pytest.mark.parametrize("read", [read_vectors, read_table])
def test_shapes(tmp_path, monkeypatch, read):
    geo = json.dumps({"primary_column": "shape", "columns": {"shape": {}}})
    nested = pyarrow.table({"shape": [struct.pack("<BII", 1, 7, 1) * 200_000 + HOUSE.wkb]}, metadata={"geo": geo})
    pyarrow.parquet.write_table(nested, tmp_path / "a.parquet")
    with pytest.raises(LabelError, match="nested over 100"):
        read(tmp_path / "a.parquet")
    path = write_vectors(tmp_path / "a.gpkg", [HOUSE.segmentize(0.01)])
    read(path)
    monkeypatch.setattr(wkb, "MAX_VERTICES", 3000)
    with pytest.raises(LabelError, match="over 3,000 vertices"):
        read(path)


@pytest.mark.parametrize(
    "form", [{"flavor": "iso"}, {"include_srid": True}, {"byte_order": 0}, {"output_dimension": 2}]
)
def test_vertices_are_counted_in_any_form_of_wkb(form):
    parts = [shapely.Point(0, 0), HOUSE.exterior, shapely.MultiPolygon([HOUSE - shapely.box(1, 1, 2, 2), HOUSE])]
    shape = shapely.set_srid(shapely.force_3d(shapely.GeometryCollection(parts)), 4326)
    assert wkb._measure(shapely.to_wkb(shape, **form)) == (shapely.get_num_coordinates(shape), 0)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
SPACENET = "ImageId,PolygonWKT_Pix,Confidence\n"


def read_boxes(path):
    return open_boxes([str(path)])


def read_spacenet(path):
    return compare_spacenet(path, [path])


def read_toml(path):
    return read_config(path, BuildingsConfig)


@pytest.mark.parametrize(
    ("name", "text", "read", "cause"),
    [
        ("a.toml", f"a = {DEEP}", read_toml, "nested"),
        ("a.toml", "a." * 100_000 + "a = 1", read_toml, "nested"),
        ("a.toml", "#" * 1_000_001, read_toml, "over 1,000,000 characters"),
        ("a.toml", f"a = {DEEP}", read_hierarchy, "nested"),
        ("a.json", DEEP, read_class_table, "recursion"),
        ("a.json", f'{{"images": [], "annotations": {DEEP}', read_boxes, "recursion"),
        ("data.yaml", "- " * 5000, read_boxes, "nested"),
        ("data.yaml", f"{ALIASES}path: *a60", read_boxes, "not a path"),
        ("data.yaml", f"{ALIASES}train: *a60", read_boxes, "not a path"),
        ("data.yaml", "train: !!python/object/apply:str [[x]]", read_boxes, "not a path"),
        ("a.txt", "0 0.1 0.1 1e308 0.1 0.4 0.4", read_boxes, "line 1"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "car">]><annotation>&b;</annotation>', read_boxes, "DOCTYPE"),
        ("a.csv", f"{SPACENET}a,{'GEOMETRYCOLLECTION(' * 50_000},1", read_spacenet, "nested"),
        ("a.csv", f'{SPACENET}a,"CIRCULARSTRING (0 0, 1 1, 2 0)",1', read_spacenet, "curved"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:16],
)
def test_nesting_aliases_entities_and_overflow(tmp_path, name, text, read, cause):
    with pytest.raises(OverlensError, match=f"{name}.*{cause}"):
        read(write(with_image(tmp_path) / name, text))


def test_a_coco_mask_of_absurd_length(tmp_path):
    truth = write(tmp_path / "a.json", json.dumps(COCO).replace("9, 2, 9, 9]]", "9e8, 2, 9, 9]]"))
    with pytest.raises(LabelError, match="pixels long"):
        read_coco(truth, write(tmp_path / "b.json", "[]"), masks=True)


def test_names_in_a_data_set_stay_inside_the_output(tmp_path):
    data, outputs = with_image(tmp_path / "data"), tmp_path / "deep" / "outputs"
    write(data / "a.json", json.dumps(COCO).replace("car", "../../car").replace("a.png", "../../a.png"))
    before = set(tmp_path.rglob("*"))
    for name in (*formats(), "gis"):
        assert overlens.convert(data, outputs / name, to=name)["labels"] == 1
    Submission(outputs / "submission", "dota", overwrite=False, classes=["/../../../car"]).write([])
    folders = [outputs / name for name in (*formats(), "gis", "submission")]
    new = {path for path in tmp_path.rglob("*") if path.is_file()} - before
    assert all(any(map(path.is_relative_to, folders)) for path in new)


@pytest.mark.parametrize("location", ["bias.bin", "../models/bias.bin", None])
def test_a_model_cannot_read_other_files(tmp_path, monkeypatch, bright, location):
    (folder := tmp_path / "models").mkdir()
    monkeypatch.chdir(folder)
    model = onnx.load(bright)
    bias = model.graph.initializer[1]
    stored = write(folder / "bias.bin", bias.raw_data)
    onnx.external_data_helper.set_external_data(bias, location or str(stored))
    bias.ClearField("raw_data")
    for read in (Graph.read, read_graph):
        with pytest.raises(ModelError, match="from other files"):
            read(write(folder / "a.onnx", model.SerializeToString()))


def test_a_model_with_an_operator_of_its_own_or_of_absurd_size(tmp_path, monkeypatch, bright):
    model = onnx.load(bright)
    model.graph.node[1].domain, model.graph.node[1].op_type = "ai.onnx.contrib", "PyOp"
    model.opset_import.add(domain="ai.onnx.contrib", version=1)
    with pytest.raises(ModelError, match="not a registered function"):
        Graph.read(write(tmp_path / "a.onnx", model.SerializeToString()))
    monkeypatch.setattr("overlens.models.graphs.MAX_MODEL_BYTES", 100)
    with pytest.raises(ModelError, match="limit for a model"):
        Graph.read(bright)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"window": 10**6}, "4096"),
        ({"gsd": CARD["gsd"] | {"assumed": 1000}}, "enlarges"),
        ({"bands": [*CARD["bands"], "height"], "mean": [0] * 4, "std": [1] * 4}, "names 4 bands"),
    ],
)
def test_an_absurd_card(tmp_path, changes, cause):
    with pytest.raises(ModelError, match=cause):
        Model(str(write_brightness_model(tmp_path / "a.onnx", **changes)))


@pytest.mark.parametrize(
    "design", [{"options": {"width": 10**6}}, {"options": {"checkpoint_path": "a.pt"}}, {"encoder": 3}]
)
def test_a_card_cannot_ask_for_an_absurd_network(design):
    parent = SimpleNamespace(name="a.onnx", card=SimpleNamespace(network=design, scores={}))
    with pytest.raises(ModelError, match=r"a\.onnx"):
        inherited_design(NetworkConfig(), parent)


ODD_WORDS = [
    "",
    " ",
    "-1",
    "0",
    "1e999",
    "1e308",
    "nan",
    "0.5",
    "9" * 30,
    "9" * 5000,
    "x",
    "²",
    "\0",
    "\r",
    "\n",
    '"',
    "#",
]
ODD_WORDS += ["[]", "{}", "[[]]", "null", "true", '"x"', "NaN", ",", ":", "&a", "*a", "<", "../", "\\", "\ufeff"]
VOC = "<object><name>car</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"
XVIEW = {"properties": {"image_id": "a.png", "type_id": 18, "type_name": "car", "bounds_imcoords": "1,2,9,9"}}
STAC = {"properties": {"view:azimuth": 90, "view:off_nadir": 20, "view:sun_azimuth": 100}}


def reader_of(name):
    return lambda path: formats()[name].read(list_files(path.parent))


def read_look(path):
    return find_viewing(open_source(str(path.with_name("a.png"))))


def read_card(path):
    return parse_card({"overlens": path.read_text("utf-8", "replace")}, "a.onnx")


PARSERS = {
    "yolo": ("a.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.4 0.1 0.4 0.4\n", reader_of("yolo")),
    "yolo names": (
        "data.yaml",
        "path: .\ntrain: [.]\nnames: {0: car}\n",
        lambda p: formats()["yolo"].read(list_yaml(p)),
    ),
    "dota": ("a.txt", "imagesource:x\ngsd:0.5\n1 1 9 1 9 9 1 9 car 0\n", reader_of("dota")),
    "voc": ("a.xml", f"<annotation><size><width>32</width></size>{VOC}</annotation>", reader_of("voc")),
    "xview": ("a.geojson", json.dumps({"features": [XVIEW]}), reader_of("xview")),
    "coco": ("a.json", json.dumps(COCO), reader_of("coco")),
    "class csv": ("a.csv", "name,id,r,g,b\ngrass,1,0,128,0\nroof,2,9,9,9\n", read_class_table),
    "class text": ("a.txt", "1 grass #00ff00\n2: bare soil 9 9 9\n", read_class_table),
    "class json": ("a.json", '{"classes": {"grass": {"id": 1, "color": [0, 9, 0]}, "roof": 2}}', read_class_table),
    "obj": ("a.obj", "mtllib a.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 1 1 1\nf 1/1 2 -1\n", read_obj),
    "spacenet": ("a.csv", f'{SPACENET}a_1,"POLYGON ((0 0, 9 0, 9 9, 0 0))",1\n', read_spacenet),
    "stac look": ("a.json", json.dumps(STAC), read_look),
    "maxar look": ("a.IMD", "meanOffNadirViewAngle = 20;\nmeanSatAz = 24.1;\nmeanSunAz = 150;\n", read_look),
    "buildings card": ("a.json", json.dumps(CARD), read_card),
    "damage card": ("a.json", json.dumps(DAMAGE_CARD), read_card),
}


@pytest.fixture(scope="module", params=PARSERS)
def parser(request, tmp_path_factory):
    name, text, read = PARSERS[request.param]
    folder = with_image(tmp_path_factory.mktemp("fuzz"))
    if name == "data.yaml":
        write(folder / "a.txt", "0 0.5 0.5 0.2 0.2")
    assert read(write(folder / name, text)) is not None
    return folder / name, re.split(r"(-?\w+(?:\.\w+)?|\[[^][]*\](?=[,}]))", text), read


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # sums of numbers near 1e308
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD_WORDS) | st.binary(max_size=3)), max_size=3))
def test_a_parser_gives_a_result_or_a_message(parser, changes):
    path, words, read = parser
    words = [word.encode() for word in words]
    for place, word in changes:
        words[place % len(words)] = word if isinstance(word, bytes) else word.encode()
    with suppress(OverlensError):  # any other exception fails the test
        read(write(path, b"".join(words)))
