import time

import pytest

from speechconf.text.markup import describe_removed, strip_markup, strip_rolling


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("<noise> c' est {COUGH} vrai [laughter] <sil>", "c'est vrai"),
        ("the(2) end <unk> ++UM++ </s>", "the end"),
        ("qu’ il l' aime jusqu' à dell' anno", "qu’il l'aime jusqu'à dell'anno"),
        ("it 's so and we do n't or don 't", "it's so and we don't or don't"),
        ("[laughter-yes] it is (Applause) *sighs* (upbeat music)", "yes it is"),
        ("JOHN: Well (laughs) no. >> MARY ANN: Yes [door slams shut].", "Well no. Yes."),
        ("Speaker 1 (00:01): hello <unk> there SPEAKER_02: hi", "hello there hi"),
        ("[00:00:01] Speaker 1: Shall we?\n\n[00:00:04] Speaker 2: Yes.", "Shall we? Yes."),
        ("[00:01] Ann Lee: Shall we? [00:04] Bob: Yes.", "Shall we? Yes."),
        ("Ann (00:01): Shall we? Bob (00:04): Yes.", "Shall we? Yes."),
        ("Speaker 1 0:00 Shall we? Speaker 2 0:04 Yes. Speaker 1 1:10 Good.", "Shall we? Yes. Good."),
        (
            "Ann: Shall we?\nBob: Yes\nAnn: Good. NASA: a history. Bob: Fine",
            "Shall we? Yes Good. NASA: a history. Fine",
        ),
        ("0:00 the train 0:04 was late 10:02 again", "the train was late again"),
        ("00:00:05 so it goes #00:00:09-3#", "so it goes"),
    ],
)
def test_markup_is_removed(text, spoken):
    (stripped,), removed = strip_markup([text])
    assert stripped == spoken and removed
    assert strip_markup([spoken]) == ([spoken], {})


@pytest.mark.parametrize(
    "text",
    [
        "We met (in Paris) and (twice) in Rome (1984).",
        "NASA: the first fifty years. HE SAID: GO",
        "Step 1: mix. Step 2: bake. Note: it is hot. Note: so wait.",
        "At 9:30 (as we had said) or 8:15 (10:45)",
        "Trains leave at 9:30 or 10:15 or 11:00",
        "The speaker: a history of Speaker Boxes: 3 < 4 and 5 > 2",
        "She walk[ed] home, as in section 5(2), in C++ or C++",
        "'That is all' I said of the boys' own",
        "Hij komt 's avonds in 't huis",
    ],
)
def test_speech_stays(text):
    assert strip_markup([text]) == ([text], {})


def test_labels_are_known_by_recurring_in_a_corpus():
    cues = ["ANN: Hello.", "BOB: Hi.", "ANN: Well?", "NASA: a history.", "BOB: No."]
    spoken, removed = strip_markup(cues)
    assert spoken == ["Hello.", "Hi.", "Well?", "NASA: a history.", "No."]
    assert describe_removed(removed) == "4 marks, labels, stamps or split words, such as 'ANN:', 'BOB:'"
    assert not strip_markup(cues + ["Plain prose."] * 100)[1]


def test_rolling_captions_say_each_line_once():
    assert strip_rolling([["a"], ["a"], ["a", "b"], ["b"], ["b", "b"]]) == ([["a"], [], ["b"], [], ["b"]], 4)
    for song in [["la"], ["la"], ["la"]], [["a"], ["a", "b"], ["c"], ["d"], []], []:
        assert strip_rolling(song) == (song, 0)


@pytest.mark.parametrize("piece", ["[", "<a ", "A ", "1:", "a", " ", ">", ". A", "(0:00) A: ", "l' "])
def test_time_grows_with_the_length_alone(piece):
    started = time.process_time()
    strip_markup([piece * (30_000 // len(piece)) + ": (' "])
    assert time.process_time() - started < 1
