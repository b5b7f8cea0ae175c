import io
import shutil
from base64 import b64decode

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from speechconf.audio import Excerpt
from speechconf.scoring import analyze, report
from speechconf.scoring.summary import Results

MARKUP = '</script></td><img/src=x/onerror="document.title=1">&amp;{{7*7}}$\\x$'


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """A report in a browser. Utterance n has n % 12 errors, and the last one is all markup."""
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("Chromium is not installed")
    folder = tmp_path_factory.mktemp("report")
    soundfile.write(folder / "a.wav", np.r_[np.zeros(8000), 0.3 * np.sin(np.arange(8000) / 3)], 8000)
    references = ["a " * 20] * 220 + [f"{MARKUP[:40]} <b>" + " <i>" * 20]
    hypotheses = ["b " * (n % 12) + "a " * (20 - n % 12) for n in range(220)] + [f"{MARKUP[:40]} <u>"]
    speakers = [f"s{n % 7}" for n in range(220)] + [MARKUP]
    systems = [analyze(references, texts, speakers=speakers, normalize="none") for texts in (hypotheses, references)]
    results = Results([f"utt{n}" for n in range(220)] + [MARKUP], [f"</title>{MARKUP}", MARKUP], systems)
    (folder / "a.html").write_text(
        report.page(results, [Excerpt(folder / "a.wav", 1.0)] * 221, embed=True), encoding="utf-8"
    )
    (folder / "a.wav").unlink()
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        faults = []
        tab.on("pageerror", faults.append)
        tab.on("console", faults.append)  # Whatever the page's policy blocks is logged here.
        tab.goto((folder / "a.html").as_uri())
        yield tab
        assert not faults


def shown(tab, table="utterances"):
    return tab.locator(f"#{table} tbody tr:not([hidden]) td:first-child").all_text_contents()


def test_markup_stays_text(tab):
    assert tab.title() == f"Errors of </title>{MARKUP}"
    assert shown(tab)[0] == shown(tab, "speakers")[0] == MARKUP
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert tab.locator("b, i, u").count() == 0
    row = tab.locator("#utterances tbody tr").first
    assert row.locator("ins").all_text_contents() == ["<u>"]
    colours = [row.locator(tag).first.evaluate("e => getComputedStyle(e).color") for tag in ("p", "del", "ins")]
    assert len(set(colours)) == 3


def test_the_worst_utterances_play(tab):
    players = tab.locator("audio")
    assert players.count() == report.MOST_CLIPS
    samples, rate = soundfile.read(io.BytesIO(b64decode(players.first.get_attribute("src").partition(",")[2])))
    assert (len(samples) / rate, samples.std()) == pytest.approx((1, 0.3 / 2**0.5), rel=0.1)
    players.first.click(position={"x": 20, "y": 16})
    expect(players.first).to_have_js_property("ended", True, timeout=60_000)
    assert players.first.evaluate("player => player.played.end(0)") == pytest.approx(1, abs=0.2)


def test_nothing_overflows_on_a_phone(tab):
    size = tab.viewport_size
    tab.set_viewport_size({"width": 360, "height": 740})
    assert tab.evaluate("[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)")
    tab.set_viewport_size(size)


def test_recordings_are_linked_unless_embedded(tab, tmp_path):
    soundfile.write(audio := tmp_path / "a #1.wav", np.zeros(24_000), 8000)
    (folder := tmp_path / "reports").mkdir()
    page = report.page(Results(["utt"], ["hyp"], [analyze(["a"], ["b"])]), [Excerpt(audio, 2.0, 0.5)], folder)
    assert 'src="../a%20%231.wav#t=2.000,2.500"' in page
    assert "data:audio" not in page and str(tmp_path) not in page
    (folder / "a.html").write_text(page, encoding="utf-8")
    with tab.context.browser.new_page() as other:
        other.goto((folder / "a.html").as_uri())
        other.locator("audio").evaluate("player => player.load()")
        other.locator("audio").click(position={"x": 20, "y": 16})
        expect(other.locator("audio")).to_have_js_property("duration", 3, timeout=60_000)


def test_sorting_paging_and_filtering(tab):
    assert len(shown(tab)) == 200
    tab.click("#more")
    tab.click("#utterances th:has-text('Id')")
    assert [name for name in shown(tab) if name != MARKUP] == [f"utt{n}" for n in range(220)]
    for descending in True, False:
        tab.click("#utterances th:has-text('First: WER')")
        errors = [int(name[3:]) % 12 for name in shown(tab) if name != MARKUP]
        assert errors == sorted(errors, reverse=descending)
    tab.fill("#filter", "UTT219")
    assert shown(tab) == ["utt219"]
    tab.reload()


@pytest.mark.parametrize(
    ("references", "hypotheses", "note"),
    [
        (["a b"] * 5000, ["a c"] * 5000, "3,000 with most errors, of 5,000"),
        (["a " * 1000], ["a " * 1000 + "long" * 50_000 + " b" * 20_000], "part 10 of 10"),
    ],
    ids=["many", "long"],
)
def test_the_page_is_bounded(tmp_path, caplog, references, hypotheses, note):
    results = Results(["utt"] * len(references), ["hyp"], [analyze(references, hypotheses)])
    page = report.page(results, [Excerpt(tmp_path / "gone.wav")] * len(references), embed=True)
    assert note in page
    assert len(page) < 100_000 + 300 * min(len(references), report.MOST_ROWS)
    assert ("gone.wav" in caplog.text) == (len(references) > 1)
