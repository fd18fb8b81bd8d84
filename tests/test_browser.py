"""Journeys through the web map in Chromium. Drawing is slow without a graphics card, so they are few and long."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect, sync_playwright
from support import painted, read_layer, write_vectors
from web import PATIENCE_S, serving

from overlens.app import STATIC
from overlens.imagery.ground import WGS84, reproject
from overlens.review.store import Reviews

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    assert (STATIC / "vendor").exists(), "MapLibre is missing. Install Node.js, and run `make test` again."
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        found = shutil.which("chromium") or shutil.which("google-chrome")
        yield playwright.chromium.launch(executable_path=found, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Open an address in a new tab. No tab may meet an error, break the CSP, or ask another host for anything."""
    context = browser.new_context(reduced_motion="reduce", device_scale_factor=0.5)
    context.set_default_timeout(1000 * PATIENCE_S)
    faults = []
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on("request", lambda r: re.match(r"(blob:)?http://127\.0\.0\.1:|data:", r.url) or faults.append(r.url))

    def open_tab(address, width=900, height=620):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.goto(str(address))
        return page

    yield open_tab
    context.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def on_screen(page, point, crs):
    project = """async (place) => {
        const { maps, stage } = await import("/js/map.js");
        const [{ x, y }, { left, top }] = [maps[0].project(place), stage.getBoundingClientRect()];
        return [x + left, y + top];
    }"""
    return page.evaluate(project, list(reproject(point, crs, WGS84).coords[0]))


def drawn(page):
    """Wait until the maps have all their tiles."""
    page.evaluate("""async () => {
        const { maps } = await import("/js/map.js");
        await Promise.all(maps.map((map) => (map.triggerRepaint(), map.once("idle"))));
    }""")


def selected(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page.evaluate("async () => (await import('/js/state.js')).state.feature")


def press(page, key):
    """Press a key on the feature that is up, and return that feature once the next one is."""
    feature = selected(page)
    page.keyboard.press(key)
    selected(page)
    return feature


def saved(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value


def test_from_imagery_to_a_situation_report(visit, disaster, tmp_path):
    count, destroyed = len(disaster.shapes), disaster.grades.count("destroyed")
    with serving([disaster.pre, disaster.post, disaster.footprints, disaster.model], tmp_path / "out") as site:
        page = visit(site.base_url)

        page.get_by_role("tab", name="Run").click()
        page.get_by_label("Model").select_option(label="magenta.onnx")
        page.get_by_role("combobox", name="Buildings").select_option(label="graded.gpkg")
        button(page, "Run").click()
        button(page, "Explore it").click()
        expect(page.get_by_text(f"{count} buildings in view")).to_be_visible()
        expect(page.get_by_role("button", name="Destroyed")).to_contain_text(str(destroyed))
        (result,) = (tmp_path / "out").glob("*/damage-1.gpkg")
        as_made, reviews = result.read_bytes(), Reviews(result)

        # The divider shows a roof as it was on one side, and as it is on the other.
        roof = disaster.shapes[::3][shapely.area(disaster.shapes[::3]).argmax()].point_on_surface()
        x, y = on_screen(page, roof, disaster.crs)
        for end, is_magenta in ((899, False), (373, True)):
            page.get_by_role("slider", name="Divider").hover()
            page.mouse.down()
            page.mouse.move(end, 300)
            page.mouse.up()
            drawn(page)
            shot = page.screenshot(clip={"x": x - 2, "y": y - 2, "width": 4, "height": 4})
            blue, green, red = cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR)[0, 0].astype(int)
            assert (min(red, blue) - green > 70) == is_magenta
        button(page, "After").click()
        page.mouse.click(x, y)
        expect(page.locator(".card h2")).to_have_text("Destroyed")
        for side in ("before", "after"):
            expect(page.locator(f".card img[alt$={side}]")).not_to_have_js_property("naturalWidth", 0)
        expect(page.locator(".card .chart")).to_contain_text("100%")

        button(page, "Draw an area").click()
        for corner in ((x - 8, y - 8), (x + 8, y - 8), (x, y + 8)):
            page.mouse.click(*corner)
        page.keyboard.press("Enter")
        expect(page.get_by_text(re.compile(r"^[01] buildings? in the area"))).to_be_visible()
        button(page, "Clear the area").click()
        button(page, "Close").click()

        page.get_by_role("tab", name="Review").click()
        expect(page.locator(".judge img").first).to_be_visible()
        accepted, regraded, rejected, skipped, undone = (press(page, key) for key in "a3xs2")
        press(page, "z")
        assert selected(page) == undone
        verdicts = {feature: (review.label, review.rejected) for feature, review in reviews.current().items()}
        assert verdicts == {
            accepted: (disaster.grades[accepted], False),
            regraded: ("major-damage", False),
            rejected: (None, True),
        }
        assert skipped not in (*verdicts, undone)

        page.keyboard.press("e")
        page.locator("circle.handle:not(.middle)").first.hover()
        page.mouse.down()
        page.mouse.move(390, 80)
        page.mouse.up()
        page.keyboard.press("Enter")
        selected(page)
        assert not reviews.current()[undone].shape.within(disaster.shapes[undone].buffer(1))
        for key in ("d", "Space", "ArrowRight", "ArrowRight", "Space", "ArrowDown", "ArrowDown", "Space", "Enter"):
            page.keyboard.press(key)
        added = press(page, "4")
        assert added < 0
        assert reviews.current()[added].label == "destroyed"

        # A second tab opens on the same view, sees the first one's edits, and undoes only its own.
        page.wait_for_url(re.compile(f"feature={selected(page)}&"))
        second = visit(page.url)
        expect(second.get_by_text("5 buildings reviewed")).to_be_visible()
        press(second, "z")
        expect(second.get_by_text("There is nothing to undo in this tab.")).to_be_visible()
        assert press(second, "1") == selected(page)
        second.close()
        expect(page.get_by_text("6 buildings reviewed")).to_be_visible()

        before_refit = reviews.current()
        button(page, "Refit and regrade").click()
        expect(page.get_by_text("The model is saved as refit-1.onnx")).to_be_visible()
        assert reviews.current() == before_refit
        button(page, "Export for training").click()
        expect(page.get_by_text("overlens train damage")).to_contain_text("training-1")

        page.get_by_role("tab", name="Estimate").click()
        button(page, "Check the sample").click()
        expect(page.locator(".judge img").first).to_be_visible()
        expect(page.locator(".judge")).not_to_contain_text("%")
        checked = 0
        while not site.ask(f"{site.layer()[0]}/estimate")["width"]:
            press(page, "4" if disaster.grades[selected(page)] == "destroyed" else "1")
            checked += 1
        expect(page.get_by_text(f"{checked} checked")).to_be_visible()
        expect(page.locator(".totals li").first).to_contain_text(re.compile(r"\d+ \(\d+ to \d+\)"))
        assert "<svg" in Path(saved(page, "Download the situation report").path()).read_text(encoding="utf-8")
    assert result.read_bytes() == as_made


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_boxes_on_a_phone_with_names_that_stay_text(visit, tmp_path):
    boxes = shapely.box(*np.array([(20, 20, 60, 50), (100, 100, 150, 140), (180, 170, 220, 200)]).T)
    painted(boxes).but(transform=None, crs=None).save(tmp_path / "in" / "a&amp;b.png")
    painted([]).save(tmp_path / "in" / "elsewhere.tif")
    columns = {
        "class": [MARKUP, MARKUP, "boat"],
        "score": [0.2, 0.9, 0.8],
        MARKUP: ["<b>x</b>"] * 3,
        "length_px": [9] * 3,
    }
    path = write_vectors(tmp_path / "in" / "boxes.gpkg", boxes, None, columns | {"image": ["a&amp;b.png"] * 3})
    with serving([tmp_path / "in"], tmp_path / "out") as site:
        page = visit(site.base_url, 390, 780)
        page.get_by_role("link", name="a&amp;b").click()
        expect(page.get_by_text("3 objects in view")).to_be_visible()
        page.get_by_label("Least score").fill("0.5")
        expect(page.get_by_text("2 objects in view")).to_be_visible()
        drawn(page)
        page.locator(".stage").click()  # the second box is in the middle
        page.get_by_text("All its columns").click()
        expect(page.locator(".card h2")).to_have_text(MARKUP)
        expect(page.locator(".columns")).to_contain_text(f"{MARKUP}<b>x</b>")
        expect(page.locator("img[src=x], .columns b")).to_have_count(0)

        page.wait_for_url(re.compile("score=0.5&feature=1&view="))
        page.reload()
        expect(page.get_by_text("2 objects in view")).to_be_visible()
        expect(page.locator(".card h2")).to_have_text(MARKUP)
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.get_by_role("tab", name="Review").click()
        expect(page.locator(".judge img")).to_be_visible()
        selected(page)
        button(page, "Draw").click()
        for x, y in ((150, 110), (210, 150)):
            page.locator(".stage").click(position={"x": x, "y": y})
        expect(page.get_by_text("1 object reviewed")).to_be_visible()
        (review,) = Reviews(path).current().values()
        assert (review.label, review.image) == (MARKUP, "a&amp;b.png")
        assert review.shape.area == pytest.approx(review.shape.envelope.area)

        page.get_by_role("tab", name="Explore").click()
        page.get_by_label("Format").select_option("fgb")
        (download := saved(page, "Download")).save_as(tmp_path / "got.fgb")
        assert (download.suggested_filename, len(read_layer(tmp_path / "got.fgb")[0])) == ("boxes.fgb", 4)

        page.get_by_role("tab", name="Review").click()
        selected(page)
    button(page, "Accept").click()
    expect(page.locator("#toast")).to_contain_text("Not saved. The map has lost its server.")
