"""The status page, in the Chromium executable at CHROMIUM or on PATH."""

import os
import shutil
from collections.abc import Iterator

import pytest
import requests
from playwright.sync_api import Browser, Page, expect, sync_playwright
from server_harness import VOLUME_PATH, SiltInstance

HTML_FILE_NAME = "<img src=x onerror=document.title='run'>.csv"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    executable_path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert executable_path, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def loaded_server(server: SiltInstance) -> SiltInstance:
    server.write_file("in/good.csv", "id,name\n1,a\n2,b\n")
    server.write_file("in/modified.csv", "id,name\n3,c\n")
    server.write_file(f"in/{HTML_FILE_NAME}", "id,name\n<b>many</b>,d\n")
    server.run_sql(f"""
        COPY INTO t FROM '{VOLUME_PATH}' FILEFORMAT = CSV FORMAT_OPTIONS ('ignoreCorruptFiles' = 'true');
        CREATE STREAMING TABLE s SCHEDULE EVERY 2 DAYS AS SELECT * FROM STREAM read_files('{VOLUME_PATH}')""")
    server.write_file("in/modified.csv", "id,name\n3,c\n4,d\n")
    server.write_file("in/pending.csv", "id,name\n5,e\n")
    return server


def sign_in(browser: Browser, silt: SiltInstance, token: str) -> Page:
    page = browser.new_page()
    page.goto(silt.url)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    return page


def test_page_shows_loads_and_escapes_file_names(browser, loaded_server):
    page = sign_in(browser, loaded_server, loaded_server.create_token("ana"))
    expect(page.locator("#tables a")).to_have_text(["main.default.t"])
    expect(page.locator("#tables td.number")).to_have_text(["3", "2", "2", "1", "1", "1"])
    page.get_by_role("link", name="main.default.t").click()
    expect(page.locator("#charts svg rect")).to_have_count(2)
    expect(page.locator("#failed td.path")).to_have_text(f"{VOLUME_PATH}/{HTML_FILE_NAME}")
    expect(page.locator("#failed td.reason")).to_contain_text("<b>many</b>")
    expect(page.locator("#modified td.path")).to_have_text(f"{VOLUME_PATH}/modified.csv")
    expect(page.locator("#backlog td.path")).to_have_text(f"{VOLUME_PATH}/pending.csv")
    page.get_by_label("File name").fill("GOOD")
    page.get_by_role("button", name="Find file").click()
    expect(page.locator("#search-results td")).to_contain_text([f"{VOLUME_PATH}/good.csv", "loaded", "2"])
    assert (page.locator("img, b").count(), page.title()) == (0, "silt status")
    fetched_urls = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(loaded_server.url) for url in fetched_urls)


def test_streaming_table_shows_schedule_and_backlog(browser, loaded_server):
    row = sign_in(browser, loaded_server, loaded_server.create_token("admin")).locator(
        "#tables tr", has_text="main.default.s"
    )
    expect(row).to_contain_text("every 2 d")
    expect(row.locator(".number")).to_have_text(["4", "3", "3", "1", "0", "1"])


def test_page_requires_token_and_privileges(browser, loaded_server):
    expect(sign_in(browser, loaded_server, "silt_invalid").get_by_role("alert")).to_contain_text("invalid or expired")
    expect(sign_in(browser, loaded_server, loaded_server.create_token("bob")).locator("#tables")).to_contain_text(
        "no table"
    )
    bob_headers = loaded_server.create_client("bob").config.authenticate()
    table_url = f"{loaded_server.url}/status/tables/main.default.t"
    for view in ["loads", "files", "source"]:
        assert requests.get(f"{table_url}/{view}").status_code == 401
        assert requests.get(f"{table_url}/{view}", headers=bob_headers).status_code == 403
    loaded_server.run_sql("GRANT SELECT ON t TO bob")
    response = requests.get(f"{table_url}/source", headers=bob_headers)
    assert not response.json()["is_known"] and "pending" not in response.text
