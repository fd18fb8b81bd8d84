"""The guards, tried only on servers that these tests start on loopback."""

import signal
import subprocess
import sys

import httpx
import pytest
from support import painted
from web import serving

import overlens
from overlens.app import serving as module
from overlens.app.catalogue import id_of
from overlens.app.guard import Access


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return painted([]).save(tmp_path_factory.mktemp("guarded") / "scene.tif")


@pytest.fixture(scope="module")
def site(scene):
    with serving([scene], scene.with_name("out")) as site:
        yield site


def test_only_this_machines_names_are_answered(site):
    for host in ("localhost", "localhost:9000", "127.0.0.1:1", "[::1]:8420", "[::1]", "LOCALHOST"):
        assert site.get("/api/places", headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.other.example:80", "127.0.0.1.example", "192.0.2.1", "a@localhost", ""):
        assert [site.get(path, headers={"Host": host}).status_code for path in ("/", "/api/places")] == [400, 400]


def test_other_sites_can_neither_write_nor_read(site, scene):
    place, own = site.place(), str(site.base_url)
    run = {"model": "buildings", "scenes": [id_of(scene)]}
    foreign = [{"Origin": origin} for origin in ("https://other.example", "null", "http://127.0.0.1:1")]
    for headers in (*foreign, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}):
        assert site.post(f"{place}/runs", json=run, headers=headers).status_code == 403
        assert site.get(f"{place}/thumbnail", headers=headers).status_code == 403
    assert not site.workspace.jobs
    assert site.post(f"{place}/runs", json=run | {"scenes": []}, headers={"Origin": own}).status_code == 422
    page = site.get("/", headers={"Sec-Fetch-Site": "cross-site"})  # a link to the map
    assert page.headers["content-security-policy"].startswith("default-src 'self';")
    assert "unsafe" not in page.headers["content-security-policy"]


def test_files_that_were_not_given_are_not_served(site, scene, bright):
    other, place = painted([]).save(scene.with_name("private.tif")), site.place()
    for path in (f"/api/places/{id_of(other)}", f"{place}/layers/{id_of(other)}", "/%2e%2e/guard.py", str(other)):
        assert site.get(path).status_code == 404
    for model in (str(bright), id_of(bright)):
        assert site.post(f"{place}/runs", json={"model": model, "scenes": [id_of(scene)]}).status_code == 404
    for name in (str(other), id_of(other)):
        assert site.post(f"{place}/runs", json={"model": "buildings", "scenes": [name]}).status_code == 422


def test_any_other_address_needs_its_token(scene):
    assert not any(Access.on(host).token for host in ("127.0.0.1", "localhost", "::1"))
    assert all(Access.on(host).token for host in ("0.0.0.0", "::", "192.0.2.1", "laptop.example", ""))
    with serving([scene], scene.with_name("out"), token="sesame") as site:
        for path in ("/", "/js/main.js", "/api/places", "/?token=wrong", "/?token=é", "/api/places?token=sesame"):
            assert site.get(path).status_code == 401
        assert site.get("/?token=sesame").headers["location"] == "/"
        assert site.ask("/api/places")["places"]
        assert site.get("/", headers={"Host": "other.example"}).status_code == 400


def test_what_is_missing_is_named(site, tmp_path, monkeypatch):
    with pytest.raises(overlens.OverlensError, match="Choose another --port"):
        overlens.view(port=site.base_url.port, browser=False)
    monkeypatch.setattr(module, "STATIC", tmp_path)
    with pytest.raises(overlens.OverlensError, match=r"Install Node\.js"):
        overlens.view(port=0, browser=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(overlens.OverlensError, match=r'pip install ".\[app\]"'):
        overlens.view(port=0, browser=False)


def test_the_command_offers_rendered_disasters_on_loopback(tmp_path):
    command = [sys.executable, "-m", "overlens", "view", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            places = httpx.get(f"{address}api/places", trust_env=False, timeout=120).json()["places"]
        finally:
            server.send_signal(signal.SIGTERM)
        assert [place["name"] for place in places] == ["Rendered fire", "Rendered flood", "Rendered wind"]
        assert "Traceback" not in server.stderr.read()
    assert not list(tmp_path.iterdir())
