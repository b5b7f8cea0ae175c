from dataclasses import replace

from scripted import spoken

from speechconf.results import Transcript


def texts(*script):
    return [segment.text for segment in spoken(script).segments]


def test_a_segment_is_a_sentence():
    assert texts("Ask Dr. J. Smith, e.g. today.", "Tu viens ? Oui,", 1.0, "sure.") == [
        "Ask Dr. J. Smith, e.g. today.",
        "Tu viens ?",
        "Oui, sure.",
    ]
    assert texts("It was", 2.0, "late.") == ["It was", "late."]
    assert texts() == []


def test_pauses_stand_in_for_punctuation():
    assert texts("we left early", 0.7, "it was the", 0.7, "last bus") == ["we left early", "it was the last bus"]


def test_a_long_sentence_is_split_at_a_clause():
    first, second = spoken(["Word " * 30 + "clause, " + "word " * 50]).segments
    assert first.text.endswith("clause,") and first.end <= second.start
    assert all(s.end - s.start <= 20 for s in spoken(["word " * 500]).segments)


def test_a_segment_has_one_speaker():
    words = [replace(word, speaker=name) for word, name in zip(spoken(["a b c"]).words, "AAB", strict=True)]
    first, second = Transcript(tuple(words), 9).segments
    assert (first.speaker, first.words, first.start, first.end) == ("A", tuple(words[:2]), 0, words[1].end)
    assert (second.speaker, second.text) == ("B", "c")
