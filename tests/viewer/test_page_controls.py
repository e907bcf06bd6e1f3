"""The mouse, the keyboard, a phone's screen and the map's geometry, in a real browser."""

import math

import pytest

from fusiond.sim import Scene
from tests.viewer.driving import served

CENTRE = "[camera.x, camera.y]"


@pytest.fixture(scope="module")
def url():
    scene = Scene(duration=8, objects=8, moving=True)
    with served(scene.messages(), scene.config(), scene.truth()) as url:
        yield url


@pytest.fixture
def tab(tab, url):
    tab.open_paused(url, 3)
    return tab


def a_track(tab):
    """The id and place of the one nearest to the platform, which will not leave the scene soon."""
    tracks, platform = tab.ask("[frame.tracks, frame.platform]")
    rows = zip(tracks["id"], tracks["px"], tracks["py"], strict=True)
    return min(rows, key=lambda row: math.dist(row[1:], (platform["x"], platform["y"])))


def test_a_drag_pans_and_the_scale_bar_is_true(tab):
    mouse, (x, y), scale = tab.page.mouse, tab.ask(CENTRE), tab.ask("camera.scale")
    mouse.move(300, 300)
    mouse.down()
    mouse.move(400, 250)
    mouse.up()
    tab["#follow"].to_have_attribute("aria-pressed", "false")
    assert tab.ask(CENTRE) == pytest.approx([x - 100 / scale, y - 50 / scale])
    tab.page.click("#zoom-in")
    tab.page.click("#follow")
    assert tab.ask(CENTRE) == [x, y]
    bar = tab.page.locator("#scale")
    assert bar.bounding_box()["width"] == pytest.approx(float(bar.inner_text()[:-2]) * scale * 1.5, abs=1)
    tab.page.click("#auto")
    assert tab.ask("camera.scale") == pytest.approx(scale)


def test_the_wheel_zooms_on_the_pointer_while_following(tab):
    top, scale = tab.page.locator("#map").bounding_box()["y"], tab.ask("camera.scale")
    place = tab.ask(f"camera.toWorld(150, {200 - top})")
    tab.page.mouse.move(150, 200)
    tab.page.mouse.wheel(0, -500)
    tab.wait(f"camera.scale > {2 * scale}")
    assert tab.on_screen(*place) == pytest.approx((150, 200), abs=2)
    tab["#follow"].to_have_attribute("aria-pressed", "true")
    platform = "[camera.screenX(frame.platform.x), camera.screenY(frame.platform.y)]"
    before = tab.ask(platform)
    tab.seek(5)
    assert tab.ask(platform) == pytest.approx(before)


def test_keys_pan_and_capital_f_follows(tab):
    start = complex(*tab.ask(CENTRE))
    for keys, way in ((["d"], 1), (["A", "ArrowUp"], 1j), (["ArrowDown", "s"], -1j)):
        tab.press(*keys)
        assert (complex(*tab.ask(CENTRE)) - start) * tab.ask("camera.scale") == pytest.approx(60 * way)
    tab.press("Shift+F")
    assert complex(*tab.ask(CENTRE)) == start


def test_a_typed_id_is_brought_into_view_and_followed(tab):
    id, x, y = a_track(tab)
    tab.press(*"+++++", *"dddd")
    assert not tab.in_view(x, y)
    tab.press("/", *"999")
    tab["#hint"].to_contain_text("No track 999")
    tab.press("Enter", "/", *str(id), "Enter")
    tab["#details"].to_contain_text(f"{x:.2f}, {y:.2f} m")
    tab["#follow"].to_have_text(f"Follow track {id}")
    assert tab.ask(CENTRE) == [x, y]
    tab.seek(3.5)
    assert tab.ask(CENTRE) == tab.ask("[frame.selected.px, frame.selected.py]") != [x, y]


def test_a_clicked_track_is_followed_on_request(tab):
    _, x, y = a_track(tab)
    tab.page.mouse.click(*tab.on_screen(x, y))
    assert tab.ask(CENTRE) != [x, y]
    tab.press("f")
    assert tab.ask(CENTRE) == [x, y]


def test_escape_leaves_the_id_box(tab):
    tab.page.fill("#find", "1")
    tab.press("Escape")
    tab["#find"].not_to_be_focused()
    tab["#find"].to_have_value("")


def test_space_plays_after_a_click_on_fit_but_presses_a_button_reached_by_tab(tab):
    tab.page.select_option("#speed", "0.1")
    tab.page.click("#fit")
    tab.press("+")
    scale = tab.ask("camera.scale")
    tab.press("Space")
    tab["#play"].to_have_text("Pause")
    assert tab.ask("camera.scale") == scale
    tab.page.focus("#fit")
    tab.press("Tab", "Space")  # on to "Zoom out"
    assert tab.ask("camera.scale") == pytest.approx(scale / 1.5)
    tab["#play"].to_have_text("Pause")


def test_the_arrows_seek_and_leave_the_speed_alone(tab):
    tab.page.focus("#speed")
    tab.press("ArrowRight", "Shift+ArrowRight", "ArrowDown")
    assert tab.ask("player.position") == pytest.approx(4.1)
    tab["#speed"].to_have_value("1")


@pytest.mark.parametrize(("width", "height"), [(390, 664), (320, 568), (844, 390)])
def test_a_phone_has_room_for_everything(tab, browser, width, height):
    page = tab.page
    page.set_viewport_size({"width": width, "height": height})
    tab.wait(f"camera.width === document.getElementById('map').clientWidth && camera.width <= {width}")
    tap = page.touchscreen.tap if browser.browser_type.name == "chromium" else page.mouse.click
    tap(*tab.on_screen(*a_track(tab)[1:]))
    tab["#details"].to_contain_text("Speed")
    for selector in ("#clock", "#seek", "#speed", "#play", "#zoom-in", "#details dd >> nth=3"):
        box = page.locator(selector).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= width, selector
        assert 0 <= box["y"] < box["y"] + box["height"] <= height, selector
    seek, map, tools = (page.locator(selector).bounding_box() for selector in ("#seek", "#map", "#tools"))
    assert seek["width"] >= 290
    assert map["height"] >= 200
    assert tools["y"] >= map["y"] + map["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_box_ellipse_velocity_and_field_of_view_point_the_right_way(tab):
    # Deviations of 4 m towards the north-east and 1 m across; a radar that looks north, then 45 degrees left.
    track = {"id": 1, "px": -15, "py": -10, "vx": 8, "vy": -8, "xx": 8.5, "xy": 7.5, "yy": 8.5}
    track |= {"existence": 1, "moving": 1, "class": 0, "length": 1, "width": 1, "yaw": 0}
    parked = track | {"id": 2, "px": 15, "moving": 0, "length": 10, "yaw": math.pi / 4}
    radar = {
        "mount": {"x": 5, "y": 0, "yaw": math.pi / 4},
        "fov": {"min_range": 0, "max_range": 15, "half_angle": 0.3},
    }
    frame = {
        "tracks": {key: [track[key], parked[key]] for key in track},
        "class_names": ["car"],
        "sensors": [radar],
        "platform": {"x": 0, "y": 0, "yaw": math.pi / 2},
    }
    draw = """async ([frame, layer, x, y]) => {
        const [{ drawMap }, { Camera }] = [await import("./map.js"), await import("./camera.js")];
        const camera = Object.assign(new Camera(), { width: 600, height: 600 });
        const around = (layers) => {
            const pen = new OffscreenCanvas(600, 600).getContext("2d");
            drawMap(pen, camera, frame, { layers });
            return pen.getImageData(camera.screenX(x) - 1, camera.screenY(y) - 1, 3, 3).data.join();
        };
        return around({ [layer]: true }) !== around({});
    }"""
    reach = math.sqrt(5.991 / 2)  # along x and along y, for each metre of a diagonal deviation
    for layer, drawn, mirrored in (
        ("still", (18, -7), (18, -13)),
        ("ellipses", (-15 + 4 * reach, -10 + 4 * reach), (-15 + 4 * reach, -10 - 4 * reach)),
        ("ellipses", (-15 + reach, -10 - reach), (-15 + reach, -10 + reach)),
        ("velocity", (-7, -18), (-7, -2)),
        ("fields", (-10, 15), (10, 15)),
    ):
        assert tab.page.evaluate(draw, [frame, layer, *drawn]), layer
        assert not tab.page.evaluate(draw, [frame, layer, *mirrored]), layer
