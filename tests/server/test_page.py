"""The page, in Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import RATE, melody, sing

WORDS = melody(6)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory, encoded):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    microphone.write_bytes(encoded(np.pad(sing(WORDS, level=0.3), RATE // 2)))
    fake = "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*fake, "--use-fake-ui-for-media-stream"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or a request to another address."""
    page, faults = browser.new_page(viewport={"width": 320, "height": 700}), []
    page.set_default_timeout(15_000)
    expect.set_options(timeout=15_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def download(page, format):
    page.get_by_label("Format").select_option(format)
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    return started.value.path().read_text()


def warns_on_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_a_file_is_transcribed_played_corrected_and_downloaded(page, lisping, server, encoded):
    page.goto(server.url)
    page.get_by_label("Hotwords").fill("la")
    file = {"name": f"{MARKUP}.wav", "mimeType": "audio/wav", "buffer": encoded(sing(["do", "la", "mi", "re"]))}
    page.locator("#files").set_input_files(file)
    words = page.locator(".word")
    expect(page.get_by_role("status")).to_contain_text("4 words · 1 doubtful")
    expect(words).to_have_text(["do", "la", "mi", "re"])
    assert not warns_on_leaving(page)

    words.nth(2).click()
    assert page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(0.64, abs=0.1)
    page.keyboard.press("Space")
    expect(page.locator(".current")).to_have_text("re")
    page.wait_for_function("() => document.querySelector('audio').ended")
    for key in "n", "Enter":
        page.keyboard.press(key)
    page.keyboard.insert_text(MARKUP)
    for key in "Enter", "ArrowRight", "Enter", "Delete", "Enter", "ArrowRight", "Enter", "x", "Escape":
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_contain_text("4 words · 2 corrected")
    expect(page.locator(".corrected")).to_have_text(MARKUP)
    assert not page.locator("main img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    assert warns_on_leaving(page)
    page.get_by_role("button", name="Remove").click()  # Playwright declines the confirmation.
    assert download(page, "txt") == f"do {MARKUP} re\n"
    assert not warns_on_leaving(page)
    page.get_by_role("button", name="Remove").click()
    expect(words).to_have_count(0)


def test_the_microphone_is_transcribed_behind_a_key(page, start):
    # The browser's noise suppression would take a tone for noise.
    page.add_init_script("""{
        const devices = navigator.mediaDevices, open = devices.getUserMedia.bind(devices);
        const audio = {noiseSuppression: false, echoCancellation: false, autoGainControl: false};
        devices.getUserMedia = () => open({audio});
    }""")
    page.goto(start(key="a (key)").url)
    page.get_by_label("API key").fill("a (key)")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Record").click()
    expect(page.locator(".text")).to_contain_text(" ".join(WORDS))
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_contain_text("words")
    assert warns_on_leaving(page)
    record = json.loads(download(page, "json"))
    assert " ".join(WORDS) in record["text"]
    assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(record["duration"], abs=0.01)


def test_a_dropped_file_that_is_not_audio_gets_the_reason(page, server):
    page.goto(server.url)
    expect(page.locator("#drop")).to_be_visible()
    files = page.evaluate_handle("() => { const d = new DataTransfer(); d.items.add(new File(['x'], 'a')); return d }")
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.locator(".recording .problem")).to_have_text(re.compile("it is not audio"))
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("status")).to_have_text(["Not finished"])
