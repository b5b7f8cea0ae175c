import pytest

from speechconf.results import Transcript, Word
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import Alphabet
from speechconf.search.spelling import respelled
from speechconf.text.hotwords import hotword_list

ALPHABET = Alphabet([*" abcdefghijklmnopqrstuvwxyz'", " us", " it", " will"])


@pytest.mark.parametrize(
    ("recognized", "written"),
    [
        ("It's us, in the US. nasa will call Will", "It's us, in the US. NASA will call Will"),
        ("tell us of the us army", "tell us of the US Army"),
    ],
)
def test_a_hotword_does_not_respell_the_common_word_that_it_looks_like(recognized, written):
    hotwords = Hotwords(hotword_list(["US", "IT", "Will", "NASA", "US Army"]), ALPHABET)
    words = tuple(Word(text, at, at + 1, 1) for at, text in enumerate(recognized.split()))
    assert respelled(Transcript(words, 9), hotwords).text == written
