"""A web map on loopback, for the tests that talk to one."""

import socket
import threading
import time
from contextlib import closing, contextmanager

import httpx
import shapely

from overlens.app.catalogue import Options
from overlens.app.guard import Access
from overlens.app.server import create_server
from overlens.app.workspace import Workspace
from overlens.imagery.ground import WGS84, reproject

PATIENCE_S = 120


class Site(httpx.Client):
    def ask(self, path, body=None, **query):
        """GET, or POST a body, and return the JSON."""
        response = self.request("GET" if body is None else "POST", path, json=body, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def place(self, number=0):
        return "/api/places/" + self.ask("/api/places")["places"][number]["id"]

    def layer(self, place=None, number=-1):
        """Return a layer's address and description, once it is loaded."""
        place = place or self.place()
        url = f"{place}/layers/" + self.ask(f"{place}/contents")["layers"][number]["id"]
        return url, until(lambda: (info := self.ask(url))["ready"] and info)

    def run(self, model, place=None, **details):
        """Run a model on every scene, and return the job once it is over."""
        place = place or self.place()
        scenes = [scene["id"] for side in self.ask(place)["sides"].values() for scene in side["scenes"]]
        self.ask(f"{place}/runs", {"model": model, "scenes": scenes, **details})
        return self.last_job(place)

    def last_job(self, place):
        return until(lambda: (job := self.ask(f"{place}/contents")["jobs"][-1])["state"] != "running" and job)


@contextmanager
def serving(paths, output, token=None, **options):
    with (
        closing(Workspace(list(map(str, paths)), Options(output, workers=1, **options))) as workspace,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = create_server(workspace, Access(token=token))
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with Site(base_url=address, trust_env=False, verify=False, timeout=PATIENCE_S) as site:
                site.workspace = workspace
                yield site
        finally:
            server.should_exit = True
            thread.join()


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def corners(shape, crs=WGS84):
    """Return a polygon as the page sends it."""
    return shapely.get_coordinates(reproject(shape, crs, WGS84))[:-1].tolist()


EVERYWHERE = corners(shapely.box(-179, -80, 179, 80))


def counts(site, url, area=EVERYWHERE, **query):
    names = [each["name"] for each in site.ask(url)["classes"]]
    return {k: n for k, n in zip(names, site.ask(f"{url}/counts", {"area": area}, **query)["counts"], strict=True) if n}
