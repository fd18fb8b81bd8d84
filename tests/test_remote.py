"""Imagery over HTTP and S3, and STAC items. The only server is one on loopback that these tests start."""

import base64
import json
import logging
import os
import pickle
import re
import shutil
import threading
import traceback
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
import rasterio.shutil
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import Scene, find, write_vectors

import overlens
from overlens import links
from overlens.errors import ImageryError
from overlens.imagery.dates import find_capture
from overlens.imagery.grid import Window, own_grid
from overlens.imagery.handles import Handles
from overlens.imagery.height import Surface
from overlens.imagery.identity import identity
from overlens.imagery.mosaic import open_mosaics
from overlens.imagery.source import open_source
from overlens.review.store import Reviews

SECRET = "s3cr3t"
SIGNATURE = f"?se=2030&sig={SECRET}/{SECRET}.x"
NOISE = Scene(np.random.default_rng(0).integers(1, 100, (3, 256, 256), dtype=np.uint8))
COG = {"driver": "COG", "blocksize": 128, "compress": "deflate"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, file = self.server, self.server.folder / unquote(self.path.partition("?")[0]).lstrip("/")
        site.requests.append(self)
        fault = site.fault(self)
        if isinstance(fault, int) or not file.is_file():
            return self.send_error(fault or 404)
        if fault == "drop":
            return None
        body = whole = file.read_bytes()
        span = fault != "whole" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if span else 200)
        if span:
            body = whole[int(span[1]) : int(span[2]) + 1]
            self.send_header("Content-Range", f"bytes {span[1]}-{int(span[1]) + len(body) - 1}/{len(whole)}")
        self.send_header("Content-Length", str(len(body)))
        if fault != "untagged":
            self.send_header("ETag", f'"{zlib.crc32(whole)}"')
        self.end_headers()
        if self.command == "GET":
            site.sent += len(body)
            self.wfile.write(body[fault] if isinstance(fault, slice) else body)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = tmp_path_factory.getbasetemp()
        server.handle_error = lambda *_: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def site(server, tmp_path, monkeypatch):
    """Serves `tmp_path` at `url`, and as an S3 bucket. `fault` says what goes wrong with a request."""
    host = f"127.0.0.1:{server.server_port}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_S3_ENDPOINT": host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "CPL_AWS_CREDENTIALS_FILE": str(tmp_path / "none"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_AUTODETECT_EC2": "YES",  # NO skips the local check, and asks the network instead
        "CPL_AWS_EC2_API_ROOT_URL": f"http://{host}",
        "no_proxy": "127.0.0.1",
        "GDAL_HTTP_MAX_RETRY": "2",
        "GDAL_HTTP_RETRY_DELAY": "0.001",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server.url, server.requests, server.sent, server.fault = f"http://{host}/{tmp_path.name}", [], 0, lambda _: None
    return server


def read(path):
    source = open_source(str(path))
    with Handles() as handles:
        pixels, valid = handles.read(source, Window(0, 0, source.width, source.height))
    return np.moveaxis(pixels, 2, 0), valid, source


def write_item(path, assets, encoding="utf-8", **properties):
    item = {"type": "Feature", "stac_version": "1.0.0", "properties": properties, "assets": assets}
    path.write_text(json.dumps(item), encoding=encoding)
    return path


def in_the_pixels(request):
    return not request.headers.get("Range", "bytes=0-").startswith("bytes=0-")


def test_http_and_s3_give_what_the_file_gives(site, tmp_path, town_scene, bright):
    expected, _ = find(town_scene.save(tmp_path / "São Tomé.tif", **COG), tmp_path, model=bright)
    for url in (f"{site.url}/São Tomé.tif", f"s3://{tmp_path.name}/São Tomé.tif"):
        shapes, columns = find(url, tmp_path, model=bright)
        assert shapely.equals(shapes, expected).all()
        assert set(columns["image"]) == {"São Tomé.tif"}
    assert "Credential=made-up/" in site.requests[-1].headers["Authorization"]
    assert all(request.path.endswith(".tif") for request in site.requests)


def test_an_area_of_interest_fetches_little(site, tmp_path, bright):
    pixels = np.tile(NOISE.pixels, (1, 8, 8))
    pixels[:, 1000:1020, 1000:1020] = 255
    file = Scene(pixels).save(tmp_path / "a.tif", **COG | {"compress": "none", "overview_count": 1})
    aoi = write_vectors(tmp_path / "aoi.gpkg", [shapely.Point(500_505, 4_999_495).buffer(20)])
    assert len(find(f"{site.url}/a.tif", tmp_path, model=bright, aoi=aoi)[0]) == 1
    assert site.sent < file.stat().st_size / 6  # a block and its halo are a seventh of the tiles


@pytest.mark.parametrize("fault", [503, "drop", slice(0), slice(420), slice(900), slice(-99)], ids=str)
def test_a_fault_in_any_one_request_changes_nothing(site, tmp_path, fault):
    mask = np.tri(256, dtype=bool)
    data = NOISE.save(tmp_path / "a.tif", mask=mask, **COG).read_bytes()
    for turn in range(99):
        (tmp_path / f"{turn}.tif").write_bytes(data)
        site.requests.clear()
        site.fault = lambda _, turn=turn: fault if len(site.requests) == turn + 1 else None
        pixels, valid, source = read(f"{site.url}/{turn}.tif")
        assert (pixels == NOISE.pixels).all()
        assert (valid == mask).all()
        assert (source.transform, source.overviews, bool(source.crs)) == (NOISE.transform, (2,), True)
        if len(site.requests) <= turn:
            break
    assert turn > 4


@pytest.mark.parametrize("fault", [503, 403, "drop", slice(50)], ids=str)
def test_a_block_that_never_comes_is_an_error_with_its_place(site, tmp_path, bright, caplog, fault):
    caplog.set_level(logging.DEBUG)
    NOISE.save(tmp_path / "a.tif", **COG)
    url = f"{site.url}/a.tif{SIGNATURE}".replace("//", f"//me:{SECRET}@", 1)
    site.fault = lambda request: fault if in_the_pixels(request) else None
    with pytest.raises(ImageryError, match=r"a\.tif.* near column 0, row 0 \(x 500000, y 5000000\)") as error:
        find(url, tmp_path, model=bright)
    assert SECRET not in "".join(traceback.format_exception(error.value)) + caplog.text
    assert not (tmp_path / "found.gpkg").exists()
    site.fault = lambda _: None
    assert (read(url)[0] == NOISE.pixels).all()


@pytest.mark.parametrize("name", ["a.tif", "item.json"])
@pytest.mark.parametrize(
    ("fault", "remedy"), [(404, "Check the address"), (403, "may have expired"), ("drop", "Check the connection")]
)
def test_an_address_that_fails_is_named_with_a_remedy(site, tmp_path, name, fault, remedy):
    (tmp_path / name).touch()
    site.fault = lambda _: fault
    with pytest.raises(ImageryError, match=rf"{name}\?hidden cannot be opened.*{remedy}") as error:
        overlens.inspect(f"{site.url}/{name}{SIGNATURE}")
    assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("kind", ["http", "s3", "item"])
def test_identity_follows_the_content_and_not_the_signature(site, tmp_path, kind):
    def now(signature):
        url = f"{site.url}/a.tif?sig={signature}"
        item = write_item(tmp_path / "item.json", {"visual": {"href": url}})
        return identity(*open_mosaics([{"http": url, "s3": f"s3://{tmp_path.name}/a.tif", "item": str(item)}[kind]]))

    NOISE.save(tmp_path / "a.tif")
    first = now("first")
    assert now("second") == first
    NOISE.but(pixels=NOISE.pixels + 1).save(tmp_path / "a.tif")
    assert now("second") != first
    site.fault = lambda _: "untagged"
    assert now("second") != now("second")


def test_a_file_that_was_replaced_is_fetched_again(site, tmp_path):
    for pixels in (NOISE.pixels, NOISE.pixels + 1):
        Scene(pixels).save(tmp_path / "a.tif")
        assert (read(f"{site.url}/a.tif")[0] == pixels).all()


def test_two_downloads_that_differ_by_their_tokens_are_two_files():
    first, second = (links.public_name(f"https://host.invalid/download?token={SECRET}{i}") for i in (1, 2))
    assert first != second
    assert SECRET not in first


def test_an_item_is_fetched_again_when_its_signatures_expire(site, tmp_path):
    NOISE.save(tmp_path / "a.tif", **COG)
    write_item(tmp_path / "item.json", {"visual": {"href": "a.tif?sig=early"}})
    source = open_source(f"{site.url}/item.json")
    write_item(tmp_path / "item.json", {"visual": {"href": "a.tif?sig=later"}})
    site.fault = lambda request: 403 if "early" in request.path else None
    with Handles() as handles:
        assert (handles.read(source, Window(0, 0, 256, 256))[0] == np.moveaxis(NOISE.pixels, 0, 2)).all()


@pytest.mark.parametrize("fault", [503, "drop", slice(50)], ids=str)
def test_a_remote_member_of_a_vrt_is_tried_again_and_never_black(site, tmp_path, caplog, fault):
    caplog.set_level(logging.DEBUG)
    rasterio.shutil.copy(NOISE.save(tmp_path / "a.tif", **COG), vrt := tmp_path / "a.vrt", driver="VRT")
    with rasterio.open(shutil.copy(vrt, tmp_path / "other.vrt")) as other:
        other.read()  # while any VRT is open, GDAL remembers the members that failed
        vrt.write_text(vrt.read_text().replace('"1">a.tif', f'"0">/vsicurl/{site.url}/a.tif?sig={SECRET}'))
        site.fault = lambda _: fault
        for _ in range(2):
            with pytest.raises(ImageryError, match="connection keeps failing") as error:
                read(vrt)
        assert SECRET not in "".join(traceback.format_exception(error.value)) + caplog.text
        site.fault = lambda _: None
        assert (read(vrt)[0] == NOISE.pixels).all()


def test_a_dsm_and_the_sample_of_four_bands_outlast_a_dropped_connection(site, tmp_path):
    Scene(NOISE.pixels[[0, 1, 2, 0]]).save(tmp_path / "a.tif", photometric="minisblack")
    Scene(NOISE.pixels[:1].astype(np.float32)).save(tmp_path / "dsm.tif", **COG)
    dropped = set()
    site.fault = lambda r: "drop" if in_the_pixels(r) and r.path not in dropped and not dropped.add(r.path) else None
    (mosaic,) = open_mosaics([f"{site.url}/a.tif"], dsm=f"{site.url}/dsm.tif")
    with Handles() as handles:
        elevation = Surface(mosaic.dsm, own_grid(mosaic), handles).elevation(Window(0, 0, 256, 256))
    np.testing.assert_allclose(elevation, NOISE.pixels[0])
    assert len(dropped) == 2


def test_a_pickled_result_holds_no_secret(site, tmp_path, bright):
    NOISE.save(tmp_path / "a.tif", **COG)
    result = overlens.buildings(f"{site.url}/a.tif{SIGNATURE}", model=bright)
    assert SECRET.encode() not in pickle.dumps(result)
    assert "a pickle leaves out" in pickle.loads(pickle.dumps(result))._repr_html_()
    assert "<img" in result._repr_html_()


def test_a_server_without_ranges_is_refused(site, tmp_path):
    NOISE.save(tmp_path / "a.tif", **COG)
    site.fault = lambda _: "whole"
    with pytest.raises(ImageryError, match="Download the file"):
        read(f"{site.url}/a.tif")


def test_secrets_reach_the_server_and_nothing_else(site, tmp_path, disaster, assess, caplog, capfd, monkeypatch):
    caplog.set_level(logging.DEBUG)
    disaster.after.save(tmp_path / "post.tif", **COG)
    url = f"{site.url}/post.tif{SIGNATURE}".replace("//", f"//me:{SECRET}@", 1)
    summary, _, columns = assess(post=url, embeddings=True)
    assert list(columns["damage"]) == disaster.grades
    login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert all(r.path.endswith(SIGNATURE) and r.headers["Authorization"] == login for r in site.requests)
    with pytest.raises(ImageryError, match="3 band") as error:
        open_source(url, [9])
    shown = (summary, overlens.inspect(url), error.value)
    assert SECRET not in repr(shown) + caplog.text + "".join(capfd.readouterr())
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())

    (stored,) = Reviews(tmp_path / "out.gpkg").origin().scenes
    sent_to_a_worker = pickle.dumps(open_source(stored))
    monkeypatch.setattr(links, "_urls", {})  # as in another process
    with pytest.raises(ImageryError, match="Give the whole URL again"):
        open_source(stored)
    assert open_source(pickle.loads(sent_to_a_worker).path).crs


@given(st.text("abc/+=%.:@é", max_size=9), st.text("abc/+=%.:é", max_size=9))
def test_a_name_is_free_of_secrets_and_outlasts_a_signature(signature, password):
    url = f"https://me:{SECRET}{password}@host.invalid:8/get?id=1&sig={SECRET}{signature}"
    name = links.public_name(url)
    assert re.fullmatch(r"https://hidden@host\.invalid:8/get\?hidden-\w{8}", name)
    assert links.whole_url(name) == url
    assert name == links.public_name(name) == links.public_name(url + "0") != links.public_name(url.replace("=1", "=2"))


def test_an_item_gives_its_picture_date_and_look(site, tmp_path):
    NOISE.save(tmp_path / "data" / "the visual.tif", **COG)
    assets = {
        "thumbnail": {"href": "small.tif", "roles": ["thumbnail"]},
        "ms": {"href": "ms.tif"},
        "ortho": {"href": "./data/the%20visual.tif", "roles": ["visual"]},
    }
    told = {"datetime": "2023-02-07T08:15:00Z", "view:off_nadir": 25, "view:azimuth": 100}
    write_item(tmp_path / "item.json", assets, **told)
    local = write_item(tmp_path / "saved.JSON", assets, "utf-16", **told)
    site.fault = lambda _: {1: 503, 2: slice(50)}.get(len(site.requests))
    for item in (f"{site.url}/item.json", local):
        pixels, _, source = read(item)
        assert (pixels == NOISE.pixels).all()
        assert str(find_capture(source).time) == "2023-02-07 08:15:00"
        assert open_mosaics([str(item)])[0].look == (25, 100)
    assert overlens.inspect(local)["kind"] == "imagery"


def test_an_item_tells_the_order_of_bands(tmp_path):
    Scene(NOISE.pixels[[2, 1, 0, 0]]).save(tmp_path / "ms.tif", photometric="minisblack")
    bands = [{"eo:common_name": name} for name in ("blue", "green", "red", "nir")]
    item = write_item(tmp_path / "item.json", {"ms": {"href": "ms.tif", "bands": bands}, "pan": {"href": "pan.tif"}})
    assert (read(item)[0] == NOISE.pixels).all()


def test_three_assets_make_one_picture(site, tmp_path, bright):
    mask, assets = np.tri(256, dtype=bool), {}
    for colour, plane in zip(("red", "green", "blue"), NOISE.pixels, strict=True):
        Scene(plane[None]).save(tmp_path / f"{colour}.tif", mask=mask, **COG)
        assets[colour[0]] = {"href": f"{site.url}/{colour}.tif{SIGNATURE}", "eo:bands": [{"common_name": colour}]}
    item = write_item(tmp_path / "item.json", dict(sorted(assets.items())))
    site.fault = lambda request: slice(50) if "green" in request.path and in_the_pixels(request) else None
    with pytest.raises(ImageryError, match="near column") as error:
        read(item)
    assert SECRET not in str(error.value)
    site.fault = lambda _: None
    pixels, valid, source = read(item)
    assert (pixels == NOISE.pixels).all()
    assert (valid == mask).all()
    assert (source.transform, source.coarsened(2).width) == (NOISE.transform, 128)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"type": "Collection"}, "its type is 'Collection'"),
        ({"type": "Feature"}, "it lacks 'assets'"),
        ([], "cannot be read as a STAC item"),
        ({"type": "Feature", "assets": {"vv": {"href": "a.tif"}, "vh": {"href": "b.tif"}}}, "picture: vv, vh"),
        ({"type": "Feature", "assets": {"visual": {"href": "file:///a.tif"}}}, "Only HTTP and S3"),
    ],
)
def test_a_bad_item_is_refused_with_its_cause(site, tmp_path, document, cause):
    (tmp_path / "item.json").write_text(json.dumps(document))
    with pytest.raises(ImageryError, match=cause):
        open_source(f"{site.url}/item.json")


def test_a_missing_member_of_a_vrt_is_not_empty_ground(tmp_path):
    band = "<SimpleSource><SourceFilename relativeToVRT='1'>gone.tif</SourceFilename></SimpleSource>"
    (tmp_path / "a.vrt").write_text(
        f"<VRTDataset rasterXSize='9' rasterYSize='9'><VRTRasterBand band='1'>{band}</VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(ImageryError, match=r"gone\.tif, which does not exist"):
        open_source(str(tmp_path / "a.vrt"))


def test_a_dropped_connection_resumes_on_a_cluster_which_never_shows_the_signature(site, tmp_path, runs, cluster):
    size = runs.scene.save(tmp_path / "a.tif", **COG).stat().st_size

    def far(request):
        return int(re.findall(r"\d+", request.headers.get("Range", "0"))[0]) > size * 0.85

    site.fault = lambda request: "drop" if far(request) else None
    with pytest.raises(ImageryError, match="Run the command again"):
        runs("buildings", tmp_path, scenes=f"{site.url}/a.tif?sig={SECRET}")
    assert SECRET.encode() not in (tmp_path / ".out.gpkg.overlens" / "journal.sqlite").read_bytes()

    site.fault = lambda _: None
    summary, written = runs("buildings", tmp_path, scenes=f"{site.url}/a.tif?sig={SECRET}2", cluster=cluster.address)
    assert (summary["reused_blocks"] > 0, written[0]) == (True, runs.unbroken("buildings")[0])
    assert SECRET not in cluster.logs()
