"""What hotwords earn, and how they are written."""

import pytest

from speechconf import Transcript, Word
from speechconf.decoding.guide import Guide, Scales
from speechconf.decoding.hotwords import Hotwords
from speechconf.decoding.letters import Alphabet
from speechconf.decoding.spelling import respelled
from speechconf.text.hotwords import hotword_list

PIECES = [*" abcdefghijklmnopqrstuvwxyzNY',.-北京在", " New", "ork", " yo", "rk"]
ALPHABET = Alphabet(PIECES)


def earned(pieces, hotwords, cut=(False, False), hotword_weight=1):
    guide = Guide(ALPHABET, Hotwords(hotword_list(hotwords), ALPHABET), None, Scales(1, hotword_weight), cut)
    state, total = guide.start, 0
    for piece in pieces:
        state, settled, _, _ = guide.step(state, PIECES.index(piece))
        total += settled
    return total + guide.finish(state)


@pytest.mark.parametrize(
    ("pieces", "count"),
    [
        ("new york", 1),
        ([" New", " ", "Y", "ork"], 1),
        ([" New", " yo", "rk", "."], 1),
        ("in new-york, new new york's 'new york' d'new york", 4),
        ("new yor", 0),
        ("new yorker", 0),
        ("renew york", 0),
        ("york new", 0),
    ],
)
def test_only_whole_matches_keep_their_bonus(pieces, count):
    assert earned(pieces, ["New York"]) == 10 * count
    assert earned(pieces, {"NEW YORK": -2, "new yolk": 3}) == -15 * count


def test_no_weight_earns_more_than_the_limit():
    assert earned("new york", {"New York": 10}) == earned("new york", {"New York": 10}, hotword_weight=20) == 25
    assert earned("new york", ["New York"], hotword_weight=2) == 20


def test_phrases_may_overlap():
    assert earned("a b c", ["a b x", "b c", "c"]) == earned("b c", ["b c"]) + earned("c", ["c"])


def test_a_phrase_across_a_cut_earns_its_bonus_in_two_parts():
    first, second = earned("in new", ["New York"], (False, True)), earned("york is", ["New York"], (True, False))
    assert first > 0 and second > 0 and first + second == 10
    assert earned("new york", ["New York"], (True, True)) == 10
    assert earned("new is york", ["New York"], (True, True)) == 0


def test_what_cannot_be_spelled_is_reported(caplog):
    hotwords = Hotwords(hotword_list(["C++", "R2D2", "Fauré", "Жан"]), ALPHABET)
    assert list(hotwords.by_key) == ["faure"]
    assert "'C++' (no +), 'R2D2' (no 2), 'Жан'" in caplog.text


def spell(hotwords, *texts):
    parts = [Transcript(tuple(Word(w, i, i + 1, 0.5) for i, w in enumerate(text.split())), 9) for text in texts]
    return list(respelled(parts, Hotwords(hotword_list(hotwords), ALPHABET)))


@pytest.mark.parametrize(
    ("hotwords", "heard", "written"),
    [
        (["iPhone"], '"Iphone," IPHONE\'s iphones', '"iPhone," iPhone\'s iphones'),
        (["New York", "NEW", "york city"], "new, new york city", "NEW, New York city"),
        (["Jean-Luc", "Fauré"], "jean luc faure.", "Jean-Luc Fauré."),
        (["St. Louis"], "st louis, St. louis", "St. Louis, St. Louis"),
        (["Hermitage", "RE", "Don"], "l'hermitage we're don't", "l'Hermitage we're don't"),
        (["Anglo", "Saxon"], "anglo-saxon", "Anglo-Saxon"),
        (["Bjørn", "Łukasz", "Acme™", "Ja\xadvert"], "bjorn lukasz acme javert", "Bjørn Łukasz Acme™ Ja\xadvert"),
        (["北京"], "在北京", "在北京"),
    ],
)
def test_the_users_spelling_is_written(hotwords, heard, written):
    assert Transcript.join(spell(hotwords, heard)).text == written


def test_joined_words_span_both_times():
    assert spell(["Jean-Luc"], "a jean luc")[0].words[1] == Word("Jean-Luc", 1, 3, 0.5)


def test_no_word_is_joined_across_a_silence():
    heard = Transcript((Word("Jean.", 0, 1, 1), Word("Luc", 21, 22, 1)), 22)
    assert list(respelled([heard], Hotwords(hotword_list(["Jean-Luc"]), ALPHABET))) == [heard]


def test_only_a_part_that_ends_within_a_phrase_waits():
    parts = spell(["New York"], "to", "a new", "", "york", "new")
    assert [part.text for part in parts] == ["to", "a New York", "new"]
