"""From a wheel, outside the checkout: every chapter at `smoke`, and the site in a browser."""

import http.server
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from urllib.parse import urldefrag

import pytest
import yaml
from helpers import REPOSITORY
from playwright.sync_api import expect, sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
CAN_BROWSE = bool(BROWSER and shutil.which("npm"))
TOC = yaml.safe_load((REPOSITORY / "_toc.yml").read_text())
PAGES = [TOC["root"], *(chapter["file"] for part in TOC["parts"] for chapter in part["chapters"])]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, REPOSITORY]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    folders = {"PYTHONPATH": "installed", "EBMLIB_STORE": "store", "EBMLIB_DATA": "data"}
    environment = os.environ | {name: str(folder / part) for name, part in folders.items()}
    command = [sys.executable, "-m", "ebmlib", "book", "--profile", "smoke", "--out", "out"]
    command += ["--self-contained"] * CAN_BROWSE
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return folder


def test_every_chapter_trains_at_smoke_and_every_page_exists(site):
    assert len(list((site / "store").glob("*.json"))) > 50
    assert not (site / "data").exists()
    for name in ["index", *PAGES]:
        assert 0 < (site / "out" / "html" / f"{name}.html").stat().st_size < 3_000_000
    assert (site / "out" / "html" / ".nojekyll").exists()


@pytest.fixture(scope="module")
def browser(site):
    if not CAN_BROWSE:
        pytest.skip("needs Chromium and npm")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site / "out" / "html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with sync_playwright() as playwright:
            chromium = playwright.chromium.launch(executable_path=BROWSER, args=quiet)
            yield chromium, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("name", PAGES)
def test_page_on_a_phone(name, browser, site):
    chromium, home = browser
    page, faults = chromium.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.route(lambda url: not url.startswith(home), lambda route: route.abort())
    page.goto(f"{home}{name}.html")

    if page.locator("article .math").count():
        page.wait_for_function("!document.querySelector('article .math:not(:has(mjx-container))')")
    assert not page.locator("mjx-merror, [data-mjx-error]").count()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    for link in set(page.evaluate("[...document.querySelectorAll('a[href]')].map(a => a.href)")):
        if link.startswith(home):
            path, anchor = urldefrag(link.removeprefix(home))
            content = (site / "out" / "html" / path).read_bytes()
            assert not anchor or f'id="{anchor}"'.encode() in content, link

    for explorer in range(page.locator("script[type*='widget-view']").count()):
        widget = page.locator(".widget-vbox").nth(explorer)
        expect(page.locator(".cell_output:has(.widget-vbox) img:visible")).to_have_count(1)
        picture = widget.locator("img:visible")
        before = picture.get_attribute("src")
        widget.locator("select").select_option(index=1)
        expect(picture).not_to_have_attribute("src", before)
    for verdict in page.locator("td .verdict").all()[:200:7]:
        box = verdict.bounding_box()
        assert box["x"] + box["width"] <= 390
    assert not faults
    page.close()


def test_the_scoreboard_filters_and_a_widget_leaves_a_picture(browser):
    chromium, home = browser
    page = chromium.new_page()
    page.goto(f"{home}book/scoreboard.html")
    page.get_by_label("Filter by words").fill("permuted lwf")
    expect(page.locator(".tag_filtered tbody tr:visible")).to_have_count(1)
    page.get_by_label("Filter by verdict").select_option("reproduced")
    expect(page.locator(".filters output")).to_have_text("0 of 131 cells")
    page = chromium.new_page(java_script_enabled=False)
    page.goto(f"{home}book/octants.html")
    expect(page.get_by_alt_text("The energy over the first quadrant")).to_be_visible()


def test_an_installed_copy_has_no_address_and_each_page_has_its_command(site):
    for path in (site / "out" / "source" / "book").glob("*.ipynb"):
        page = (site / "out" / "html" / "book" / f"{path.stem}.html").read_text()
        assert f'download="{path.name}"' in page
        assert "mine.ipynb" in page
        assert not any(word in page for word in ("colab.research", "mybinder", "git+"))
