"""What counts as the same imagery."""

import os
import pickle

import numpy as np
import pytest
import rasterio.shutil
from support import Scene

from overlens.imagery.identity import identity
from overlens.imagery.mosaic import open_mosaics

NOISE = Scene(np.random.default_rng(0).integers(1, 100, (3, 128, 128), dtype=np.uint8))


@pytest.mark.parametrize("changed", ["a.tif", "a.tif.ovr", "a.tif.msk", "inner.vrt", "dsm.tif"])
def test_identity_changes_with_any_file_behind_a_mosaic(tmp_path, changed):
    with rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False):
        NOISE.save(tmp_path / "a.tif", mask=np.tri(128, dtype=bool), overviews=(2,))
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text((tmp_path / "inner.vrt").read_text().replace("a.tif", "inner.vrt"))
    dsm = Scene(NOISE.pixels[:1].astype(np.float32)).save(tmp_path / "dsm.tif")

    def now(**options):
        return identity(*open_mosaics([str(tmp_path / "outer.vrt")], dsm=dsm, **options))

    before, file = now(), tmp_path / changed
    (tmp_path / "outer.gpkg").touch()
    assert now() == before != now(bands=[3, 2, 1])
    times = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b" ")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert now() != before


def test_a_mosaic_opens_in_another_working_folder(tmp_path, monkeypatch):
    NOISE.save(tmp_path / "a.tif")
    monkeypatch.chdir(tmp_path)
    (mosaic,) = open_mosaics(["a.tif"], dsm=Scene(NOISE.pixels[:1]).save(tmp_path / "dsm.tif").name)
    sent = pickle.loads(pickle.dumps(mosaic))
    assert (sent.sources[0].path, sent.dsm.source.path) == (str(tmp_path / "a.tif"), str(tmp_path / "dsm.tif"))
    assert identity(sent) == identity(mosaic)
    assert (mosaic.name, sent.bounds) == ("a.tif", mosaic.bounds)
