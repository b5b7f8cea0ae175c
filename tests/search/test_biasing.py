"""What hotwords earn, and how they are written."""

import pytest

from speechconf import Transcript, Word
from speechconf.search.bias import BiasScorer, Scales
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import Alphabet
from speechconf.search.spelling import respelled
from speechconf.text.hotwords import hotword_list

PIECES = [*" abcdefghijklmnopqrstuvwxyzNY',.-北京在", " New", "ork", " yo", "rk"]
ALPHABET = Alphabet(PIECES)


def earned(pieces, hotwords, cut=(False, False), hotword_weight=1):
    scorer = BiasScorer(ALPHABET, Hotwords(hotword_list(hotwords), ALPHABET), None, Scales(hotword_weight), cut)
    state, total = scorer.start, 0
    for piece in pieces:
        state, settled, _, _ = scorer.step(state, PIECES.index(piece))
        total += settled
    return total + scorer.finish(state)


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
    hotwords = Hotwords(hotword_list(["#Me", "R2D2", "Fauré", "Жан"]), ALPHABET)
    assert len(hotwords) == 1 and hotwords.find("faure").text == "Fauré"
    assert "'#Me' (no #), 'R2D2' (no 2), 'Жан'" in caplog.text


def test_a_sign_is_spelt_out_only_for_a_model_that_lacks_it():
    assert earned("c plus plus", ["C++"]) == 13 and earned("c", ["C++", "C#"]) == 0
    assert Alphabet(list("ct&")).words("C&T C+") == ["c&t", "c", "plus"]


def test_a_list_on_top_of_another_acts_as_the_two_in_one():
    common = hotword_list(
        {"New York": 1, "yolk": 2, "Ned's": -1} | {f"x{a}{b}": 1 for a in "abcdefghijk" for b in "mnopqrstuv"}
    )
    own = hotword_list({"NEW YORK": 3, "Ned": 1, "new yarn": 1.5})
    layered, merged = Hotwords(own, ALPHABET, Hotwords(common, ALPHABET)), Hotwords(common + own, ALPHABET)
    assert (len(layered), layered.strongest, layered.most_words) == (115, merged.strongest, 2)
    assert layered.find("new york").text == "NEW YORK" and layered.has_word("yolk", whole=True)
    match = " "
    for letter in "new york's yolk ned ned's xam new yarn new\n":
        assert layered.advance(match, letter) == merged.advance(match, letter)
        match, _ = merged.advance(match, letter)
        assert layered.lookahead_bonus(match) == merged.lookahead_bonus(match)


def spell(hotwords, *texts):
    parts = [Transcript(tuple(Word(w, i, i + 1, 0.5) for i, w in enumerate(text.split())), 9) for text in texts]
    return [respelled(part, Hotwords(hotword_list(hotwords), ALPHABET)) for part in parts]


@pytest.mark.parametrize(
    ("hotwords", "heard", "written"),
    [
        (["iPhone"], '"Iphone," IPHONE\'s iphones', '"iPhone," iPhone\'s iphones'),
        (["New York", "NeW", "york city"], "new, new york city", "NeW, New York city"),
        (["Jean-Luc", "Fauré"], "jean luc faure.", "Jean-Luc Fauré."),
        (["St. Louis"], "st louis, St. louis", "St. Louis, St. Louis"),
        (["Hermitage", "RE", "Don"], "l'hermitage we're don't", "l'Hermitage we're don't"),
        (["Anglo", "Saxon"], "anglo-saxon", "Anglo-Saxon"),
        (["Bjørn", "Łukasz", "Acme™", "Ja\xadvert"], "bjorn lukasz acme javert", "Bjørn Łukasz Acme™ Ja\xadvert"),
        (["北京"], "在北京", "在北京"),
        (["AT&T", "C++", "C#"], "at and t's c plus plus, c sharp or c.", "AT&T's C++, C# or c."),
        (["Procter & Gamble"], "procter and gamble and", "Procter & Gamble and"),
    ],
)
def test_the_users_spelling_is_written(hotwords, heard, written):
    assert Transcript.join(spell(hotwords, heard)).text == written


def test_joined_words_span_both_times():
    assert spell(["Jean-Luc"], "a jean luc")[0].words[1] == Word("Jean-Luc", 1, 3, 0.5)


def test_no_word_is_joined_across_a_silence():
    heard = Transcript((Word("Jean.", 0, 1, 1), Word("Luc", 21, 22, 1)), 22)
    assert respelled(heard, Hotwords(hotword_list(["Jean-Luc"]), ALPHABET)) == heard


def test_only_a_part_that_ends_within_a_phrase_waits():
    hotwords = Hotwords(hotword_list(["New York"]), ALPHABET)
    assert [hotwords.may_continue(text.split()) for text in ("to", "a New", "new york", "")] == [
        False,
        True,
        False,
        False,
    ]
