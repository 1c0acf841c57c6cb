"""The page, in headless Chromium."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

import spadsketch as ss
from boards import FREE_RUNNING, board_with, replay_board
from browser import chromium
from spadsketch.board import virtual
from spadsketch.viewer import Viewer
from viewers import BIN_M, CONFIG, SIGMA, STAIRS, message, packed, photons, pixelwise, record, until

MARKUP = "<img src=x onerror=document.body.remove()><b>bold</b>"

# The box around the pixels of a canvas that are drawn on, from the canvas's centre, and the colour at a share of it.
DRAWN = """
const [canvas, down, across] = arguments, { width, height } = canvas;
const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
let left = width, right = 0, top = height, bottom = 0;
for (let at = 0; at < width * height; at++) {
  if (data[4 * at + 3] < 255) continue;
  const x = at % width, y = Math.floor(at / width);
  [left, right, top, bottom] = [Math.min(left, x), Math.max(right, x), Math.min(top, y), Math.max(bottom, y)];
}
const x = Math.round(left + across * (right - left)), y = Math.round(top + down * (bottom - top));
return [x - width / 2, y - height / 2, [...data.slice(4 * (y * width + x), 4 * (y * width + x) + 3)]];
"""


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def says(self, selector, pattern):
        return until(lambda: re.search(pattern, self[selector].text))

    @contextmanager
    def showing(self, source, reconstructor=None, **options):
        with Viewer(source, reconstructor or pixelwise(), port=0, **options) as viewer:
            self.browser.get_log("browser")
            self.browser.get(viewer.url)
            self.says("#pixel", "Row")
            yield viewer
            assert not [
                entry for entry in self.browser.get_log("browser") if entry["source"] in ("javascript", "security")
            ]
            self.browser.get("about:blank")

    def image(self, selector):
        return self.browser.execute_script("return arguments[0].toDataURL()", self[selector])

    def colour(self, selector, row, col):
        return self._spot(selector, row, col)[2]

    def click(self, selector, row, col):
        x, y, _ = self._spot(selector, row, col)
        ActionChains(self.browser).move_to_element_with_offset(self[selector], x, y).click().perform()

    def type(self, selector, *keys):
        self[selector].send_keys(Keys.CONTROL, "a", Keys.NULL, *keys)

    def _spot(self, selector, row, col):
        return self.browser.execute_script(DRAWN, self[selector], (row + 0.5) / CONFIG.rows, (col + 0.5) / CONFIG.cols)


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield Page(browser)


def test_a_clicked_pixel_shows_its_own_range_and_fit(page):
    with page.showing([packed().unpack()]) as viewer:
        assert page["#points"].text == "48 points"
        before = page.image("#match")
        page.click("#distance .image", 1, 6)
        page.says("#pixel", "Row 1, column 6")
        assert float(page.says("#surfaces", r"^([\d.]+) ± [\d.]+ m")[1]) == pytest.approx(445 * BIN_M, abs=0.03)
        assert page.image("#match") != before
        page["body"].send_keys(Keys.DOWN)
        page.says("#pixel", "Row 2, column 6")
        loaded = page.browser.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
        assert {name.startswith(viewer.url) for name in loaded} == {True}


def test_a_clicked_point_chooses_its_pixel(page):
    depth = np.full(CONFIG.shape, np.nan)
    depth[5, 2] = 400
    frame = packed(depth).unpack()
    with page.showing([replace(frame, received=np.isfinite(depth))]):
        assert page.colour("#intensity .image", 0, 0) == [0x8A] * 3  # lost pixels are grey, not dark
        page["#cloud"].click()  # a lone point is framed in the middle
        page.says("#pixel", "Row 5, column 2")
        assert page["#points"].text == "1 point"


def test_a_lost_pixel_says_that_its_range_is_its_neighbours(page):
    received = np.ones(CONFIG.shape, bool)
    received[3, 4] = False  # the middle one, which is chosen at first
    frame = replace(packed(np.full(CONFIG.shape, 400.0)).unpack(), received=received)
    with page.showing([frame], ss.Reconstructor(ss.IRF.gaussian(SIGMA))):
        said = page.says("#surfaces", r"^lost on the way · ([\d.]+) .* from the pixels around it")
        assert float(said[1]) == pytest.approx(400 * BIN_M, abs=0.03)


@pytest.mark.parametrize("width", [360, 620, 920])
def test_a_narrow_window_keeps_the_whole_page_and_the_colour_bars(page, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        with replay_board([photons(count=300)], CONFIG) as board, page.showing(board):
            assert page["html"].get_property("scrollWidth") <= width
            assert page["#intensity .bar"].size["width"] >= 30
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_cloud_turns_and_is_reset(page):
    with page.showing([packed().unpack()]):
        home = page.image("#cloud")
        ActionChains(page.browser).drag_and_drop_by_offset(page["#cloud"], 80, 20).perform()
        until(lambda: page.image("#cloud") != home)
        page["#home"].click()
        until(lambda: page.image("#cloud") == home)


def test_a_recording_plays_and_scrubs_on_a_steady_scale(page, tmp_path):
    nearer = np.where(STAIRS > 400, 300, STAIRS)  # the far end of the scene comes forward
    frames = [packed(nearer if number == 9 else STAIRS, number) for number in range(10)]
    with ss.Recording(record(tmp_path / "run.mcap", frames)) as recording, page.showing(recording):
        for index in (5, 2):
            page.says("#place", f"^{index} / 9")
        page["#position"].send_keys(Keys.END, Keys.HOME)
        page.says("#state", "paused")
        page.says("#place", "^0 / 9")
        page["#distance button"].click()
        page["#distance button"].click()
        still, far = (page.colour("#distance .image", 1, col) for col in (2, 7))
        page["#position"].send_keys(Keys.END)
        page.says("#place", "^9 / 9")
        assert page.colour("#distance .image", 1, 2) == pytest.approx(still, abs=12)
        assert page.colour("#distance .image", 1, 7) != pytest.approx(far, abs=50)
        page["#play"].click()
        page.says("#place", "^3 / 9")


def test_the_scale_follows_a_lasting_change_unless_it_was_set(page):
    frames = [packed(STAIRS + shift, number).unpack() for number, shift in enumerate((0, 450))]
    with page.showing(frames):
        page["#position"].send_keys(Keys.HOME, Keys.END)
        page.says("#state", "paused")
        until(lambda: float(page["#distance .low"].get_property("value")) > 8)
        page.type("#distance .low", "0", Keys.TAB)
        assert page["#distance button"].get_attribute("aria-pressed") == "false"


def test_the_running_board_is_configured_and_a_refusal_is_shown(page):
    with replay_board([photons(count=300)], CONFIG) as board, page.showing(board):
        page.type("#bits", "40", Keys.ENTER)
        page.says("#refusal", "word_bits")
        page.type("#harmonics", "1,4,11")
        page.type("#bits", "6", Keys.ENTER)
        page.says("#health", "3 harmonics, 6 bits")
        assert (board.config.harmonics, board.config.word_bits) == ((1, 4, 11), 6)
        assert not page["#refusal"].is_displayed()


def test_what_a_board_says_stays_text(page):
    picky = f"""{FREE_RUNNING}
def configure(config, plain=sensor.configure):
    if config["word_bits"] == 5:
        raise ValueError({MARKUP!r})
    plain(config)
sensor.name, sensor.configure = {MARKUP!r}, configure
"""
    with page.showing(board_with(picky), name=MARKUP):
        page.type("#bits", "5", Keys.ENTER)
        for selector in ("#name", "#info", "#refusal"):
            page.says(selector, re.escape(MARKUP))
        assert not page.browser.find_elements("css selector", "b, img[onerror]")


def test_a_frozen_tab_costs_the_recording_nothing_and_thaws_at_the_newest_frame(page, tmp_path):
    def recorded():
        return int(page.says("#recorded", r"[\d,]+")[0].replace(",", ""))

    def become(state):
        page.browser.execute_cdp_cmd("Emulation.setFocusEmulationEnabled", {"enabled": state == "active"})
        page.browser.execute_cdp_cmd("Page.setWebLifecycleState", {"state": state})

    def freeze():
        become("frozen")
        goal = message(url)["source"]["recorded"] + 150
        until(lambda: message(url)["source"]["recorded"] > goal)
        return goal

    path = tmp_path / "run.mcap"
    with virtual.served(virtual.command(virtual.boot(FREE_RUNNING))) as (port, _):
        command = [sys.executable, "-m", "spadsketch", "view", port, "-o", path, "--method", "smle", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                page.browser.get(url := process.stdout.readline().strip())
                recorded()
                page.browser.execute_script("document.onfreeze = () => (window.froze = true)")
                goal = freeze()
                become("active")
                assert page.browser.execute_script("return window.froze")
                until(lambda: recorded() > goal)
                goal = freeze()
            finally:
                process.send_signal(signal.SIGINT)
                report = process.communicate(timeout=30)[0]
                become("active")
    page.says("#state", "disconnected")
    with ss.Recording(path) as recording:
        assert (process.returncode, recording.finished) == (0, True)
        assert len(recording) == int(re.search(r"frames +(\d+)", report)[1]) > goal
        assert set(np.diff([frame.sequence for frame in recording.packed()])) == {1}
