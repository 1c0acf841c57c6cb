"""Headless Chromium, for the live page's tests and benchmark."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1360,900"
)


@contextmanager
def chromium() -> Iterator[Chrome]:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        raise FileNotFoundError("This needs chromium and chromedriver on the PATH; Debian has them as chromium-driver.")
    options = ChromeOptions()
    options.binary_location = browser
    for flag in _FLAGS.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it does not start as root otherwise
    with Chrome(options, ChromeService(driver)) as page:
        yield page
