"""Browsers, for pages that are opened as local files."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-sync"]


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        yield browser
        browser.close()


DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver", "webkit": "WebKitWebDriver"}


@contextmanager
def driven(name):
    """A browser under Selenium. Each driver is named, so that Selenium downloads none."""
    from selenium import webdriver

    driver, screen = shutil.which(DRIVERS[name]), None
    if name == "chromium":
        (options := webdriver.ChromeOptions()).binary_location = chromium()
        for flag in ["--headless", *QUIET, *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        start = partial(webdriver.Chrome, options, webdriver.ChromeService(driver))
    elif name == "firefox":
        (options := webdriver.FirefoxOptions()).binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
        options.add_argument("-headless")
        start = partial(webdriver.Firefox, options, webdriver.FirefoxService(driver))
    else:  # WebKitGTK has no headless mode.
        screen = subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        display = {"DISPLAY": f":{int(screen.stdout.readline())}"}
        (options := webdriver.WebKitGTKOptions()).binary_location = str(
            next(Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser"))
        )
        options.add_argument("--automation")
        start = partial(webdriver.WebKitGTK, options, webdriver.WebKitGTKService(driver, env=os.environ | display))
    try:
        with start() as browser:
            browser.set_window_size(1200, 900)
            yield browser
    finally:
        if screen:
            screen.terminate()
            screen.communicate()
