import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import RATE, TOKENIZER, melody, noise, sing, train_tokenizer

from speechconf.alignment.words import MAX_WORDS
from speechconf.audio import Excerpt
from speechconf.corpora import Utterance
from speechconf.errors import DataError
from speechconf.results import Word
from speechconf.training.data.exclusions import Exclusions
from speechconf.training.finetuning import alphabet, filtering, transcribing
from speechconf.training.finetuning.agreement import Heard, disagreement, look_shuffled
from speechconf.training.finetuning.cutting import cut
from speechconf.training.finetuning.report import proof
from speechconf.training.finetuning.style import restored

SENTENCES = [
    "the morning train was late again",
    "so we walked along the river",
    "nobody had brought an umbrella with them",
    "my sister keeps bees behind her house",
    "please close the window before you leave",
    "yesterday it snowed until four",
    "which of these books did you enjoy most",
    "he painted the kitchen bright yellow",
]


def heard(text, said, confidence=1.0, seconds=None):
    """Each word of `said` takes 0.4 s, and so does each `_`, which is a pause."""
    words = [Word(word, 0.4 * at, 0.4 * (at + 1), confidence) for at, word in enumerate(said.split()) if word != "_"]
    return Heard(
        Utterance("a", Excerpt(Path("a.wav")), text, duration_seconds=seconds or 0.4 * len(said.split())), words
    )


@pytest.mark.parametrize(
    ("written", "said", "wanted"),
    [
        ("YES I SAW MARK WHERE WAS HE", "Yes, I saw Mark. Where was he?", "Yes, I saw Mark. Where was he?"),
        ("mandy lives in britain", "Made in Brighton.", "Mandy lives in Britain."),
        ("I CALLED HENNY TODAY", "I called Henry today.", "I called Henny today."),
        ("I HAVE SEVEN", "I have 7.", "I have seven."),
        ("HELLO THERE", "Хало зел, уме, уме", "Hello there."),
        ("WELL, THAT'S IT!", "well that is it", "well, that's it!"),
        ("we met Anna then we left", "We met Anna. Then we left.", "We met Anna. Then we left."),
        ("My iPhone broke; so it goes", "My iphone broke. So it goes.", "My iPhone broke; so it goes"),
        ("ΚΑΛΗΜΕΡΑ ΣΑΣ ΦΙΛΟΙ", "Καλημέρα σας, φίλοι.", "Καλημέρα σας, φίλοι."),
        ("DIE STRASSE IST GROSS", "Die Straße ist groß.", "Die Straße ist groß."),
        ("BEN İYİYİM KIZIM", "Ben iyiyim kızım.", "Ben iyiyim kızım."),
        ("UN CAFÉ", "Un cafe.", "Un café."),
        ("NOTHING HEARD", "", "Nothing heard."),
    ],
)
def test_case_and_punctuation_come_from_the_model_and_words_from_the_user(written, said, wanted):
    assert restored([heard(written, said)]) == [wanted]


def test_a_misheard_name_is_written_as_elsewhere():
    assert restored([heard("ASK TOM", "Ask Tom."), heard("SO HE TOLD TOM", "So a toll to.")])[1] == "So he told Tom."


def test_only_a_sure_hearing_can_contradict_a_transcript():
    assert "something other" in disagreement(SENTENCES[0], heard("", SENTENCES[3]).words, 3)
    assert disagreement(SENTENCES[0], heard("", SENTENCES[3], confidence=0.6).words, 3) is None
    assert "transcript lacks" in disagreement(SENTENCES[0], heard("", " ".join(SENTENCES[:3])).words, 8)
    assert "more text than fits" in disagreement(" ".join(SENTENCES), [], 2)
    assert (
        disagreement("It was 1984 or 1985", heard("", "it was nineteen eighty four or nineteen eighty five").words, 3)
        is None
    )


def test_shuffled_transcripts_are_told_from_hard_speech():
    mumbled = [text.replace("e", "a").replace("t", "d").replace("o", "u").replace("s", "z") for text in SENTENCES]
    assert not look_shuffled([heard(text, said, 0.3) for text, said in zip(SENTENCES, mumbled, strict=True)])
    assert look_shuffled(
        [heard(text, said, 0.3) for text, said in zip(SENTENCES, mumbled[3:] + mumbled[:3], strict=True)]
    )
    lengths = np.random.default_rng(0).integers(2, 20, (2, 60))
    assert not look_shuffled(
        [heard("კი " * n + chr(0x10D0 + other), "", seconds=0.3 * n + 0.1 * other) for n, other in lengths.T]
    )
    assert look_shuffled([heard("კი " * n + chr(0x10D0 + other), "", seconds=0.3 * other) for n, other in lengths.T])


def test_a_few_commands_are_not_taken_for_shuffled():
    assert not look_shuffled([heard("Xiaomi", said) for said in ["show me", "shall we"] * 30])


def test_rolling_captions_have_text_that_is_not_heard():
    assert "not heard" in disagreement(" ".join(SENTENCES[1:3]), heard("", SENTENCES[2]).words, 3)


def test_cues_of_a_well_written_recording_stay_as_they_are():
    texts = ["When we got to the", "station, it was shut.", "and Anna said that we", "should walk", "home."]
    cues = [heard(text, text.capitalize().rstrip(".") + ".") for text in texts]
    cues = [Heard(replace(cue.utterance, audio=Excerpt(Path("a.wav"), 0, 2)), cue.words) for cue in cues]
    assert restored(cues) == texts


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("JOHN: Well (laughs) no. >> MARY ANN: Yes [door slams shut].", "Well no. Yes ."),
        ("Speaker 1 (00:01): hello <unk> there", "hello there"),
        ("0:00 the train 0:04 was late 10:02 again", "the train was late again"),
        ("At 9:30 (as we had said) or 8:15", "At 9:30 (as we had said) or 8:15"),
        ("HE SAID: GO", "HE SAID: GO"),
    ],
)
def test_annotations_are_not_speech(text, spoken):
    assert alphabet.without_annotations(text)[0] == spoken


def test_damaged_and_empty_audio_is_set_aside_and_a_cue_ends_with_its_recording(tmp_path):
    for name, seconds in ("a.wav", 3), ("b.flac", 20), ("c.wav", 0):
        soundfile.write(tmp_path / name, noise(seconds), RATE)
        (tmp_path / name).with_suffix(".txt").write_text("do")
    (tmp_path / "a.txt").rename(tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:03:00,000\ndo\n")
    (tmp_path / "b.flac").write_bytes((tmp_path / "b.flac").read_bytes()[:200_000])
    (kept,) = filtering.with_labels(filtering.read_timed(tmp_path, aside := Exclusions()), aside, math.inf)
    assert kept.audio.duration_seconds == kept.duration_seconds == 2
    assert len(aside.lines) == 2


def test_a_long_recording_is_cut_at_pauses_and_keeps_its_misheard_words():
    said = " _ _ _ ".join(SENTENCES).replace("had brought an", "at pro ton")
    pieces = list(cut(heard(" ".join(SENTENCES), said)))
    assert [(piece.utterance.text, fault) for piece, fault in pieces] == [(text, None) for text in SENTENCES]
    for piece, _ in pieces:
        audio = piece.utterance.audio
        assert 0 <= piece.words[0].start - audio.offset_seconds <= 0.501
        assert -0.002 <= audio.offset_seconds + audio.duration_seconds - piece.words[-1].end <= 0.501


def test_speech_without_pauses_is_cut_short_enough():
    text = " ".join(SENTENCES * 3)
    pieces = [piece for piece, _ in cut(heard(text, text))]
    assert " ".join(piece.utterance.text for piece in pieces) == text
    assert all(4 < piece.seconds <= 10 for piece in pieces)


def test_passages_missing_on_either_side_are_set_aside():
    written, said = [*SENTENCES[:2], *SENTENCES[3:]], [*SENTENCES[:5], *SENTENCES[6:]]
    pieces = list(cut(heard(" ".join(written), " _ _ _ ".join(said))))
    assert [fault for _, fault in pieces if fault] == [
        "with speech that the transcript lacks",
        "with text that was not heard",
    ]
    assert all(piece.utterance.text == piece.text for piece, fault in pieces if not fault)
    assert sum(len(piece.words) for piece, fault in pieces if not fault) >= 30


def recorded(folder, name, samples, text):
    soundfile.write(path := folder / f"{name}.wav", samples, RATE)
    return Utterance(str(name), Excerpt(path), text, duration_seconds=len(samples) / RATE)


@pytest.fixture
def ear(tones, tmp_path):
    tones.model.weights = Path(__file__)
    return partial(transcribing.noting, tones, tmp_path / "notes")


def test_listening_sets_aside_silence_and_refuses_a_corpus_that_does_not_match(ear, tmp_path):
    songs = [melody(8, seed) for seed in range(10)]
    corpus = [recorded(tmp_path, index, sing(song), " ".join(song)) for index, song in enumerate(songs)]
    silent, aside = recorded(tmp_path, "silent", noise(2, level=1e-4), "do re"), Exclusions()
    kept = filtering.heard_and_cut(ear, [silent, *corpus], aside, math.inf)
    assert [one.utterance for one in kept] == corpus
    assert aside.reasons == {"with no speech in the audio": 1}
    assert [one.utterance for one in filtering.unheard([silent, *corpus], aside, math.inf, trusted=False)] == corpus
    wrong = [recorded(tmp_path, index, sing(song), SENTENCES[index % 8]) for index, song in enumerate(songs)]
    with pytest.raises(DataError, match="do not belong to their audio"):
        filtering.heard_and_cut(ear, wrong, Exclusions(), math.inf)


def test_listening_stops_at_its_deadline(ear, tmp_path):
    corpus = [recorded(tmp_path, index, sing(song := melody(90, index)), " ".join(song)) for index in range(12)]
    kept = filtering.heard_and_cut(ear, corpus, aside := Exclusions(), allowed_seconds=0)
    assert len(kept) == 9 and aside.reasons == {"for which --max-minutes leaves no time": 3}
    assert len(filtering.unheard(corpus, aside, allowed_seconds=0, trusted=False)) == 9
    assert len(list(filtering.with_labels(corpus, aside, allowed_seconds=0))) == 9


def test_a_draw_is_spread_over_the_corpus_and_has_every_label():
    labels = ["common"] * 1000 + ["rare"] * 3
    drawn = transcribing.by_lot((Utterance("a", Excerpt(Path("a")), label, label=label) for label in labels), 106)
    assert [one.label for _, one in drawn].count("rare") == 3
    assert 35 < sum(index < 500 for index, _ in drawn) < 65


def test_a_transcript_that_is_too_long_to_align_is_set_aside_unheard():
    utterances, aside = [heard("do " * count, "").utterance for count in (MAX_WORDS + 1, 1)], Exclusions()
    assert [one.text for one in filtering.with_text(utterances, aside)] == ["do"]
    assert "words in one transcript" in aside.summary()


def test_punctuation_that_a_model_never_writes_goes_and_letters_are_added():
    base = train_tokenizer("the cafe isn't open at all", model_type="char", vocab_size=15)
    text = alphabet.without_annotations("The “CAFÉ” [noise] isn’t open—at all, 5%!")[0]
    spelling = alphabet.spelt_for([text], base)
    assert spelling.texts == ["the café isn't open at all 5%"]
    assert len(spelling.tokenizer) == len(base) + 3
    assert spelling.tokenizer.encode("the cafe") == base.encode("the cafe")
    assert spelling.tokenizer.decode(spelling.tokenizer.encode(spelling.texts[0])) == spelling.texts[0]
    assert not alphabet.is_new([text], base)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("„გამარჯობა“, ნელ-ნელა - კი!", "გამარჯობა ნელ-ნელა კი"),
        ("यह हिंदी है।", "यह हिंदी है"),
        ("안녕, 세상.", "안녕 세상"),
        ("Οδός", "οδός"),
    ],
)
def test_a_new_alphabet_is_spelt_by_the_letter(text, wanted):
    assert alphabet.is_new([text], TOKENIZER)
    spelling = alphabet.spelt_afresh([text], TOKENIZER)
    assert spelling.tokenizer.decode(spelling.tokenizer.encode(spelling.texts[0])) == wanted
    assert not alphabet.is_new([text], spelling.tokenizer)


def test_the_proof_says_plainly_what_changed():
    valid = [Utterance(str(index), Excerpt(Path("a")), text) for index, text in enumerate(SENTENCES * 3)]
    right, wrong = [u.text for u in valid], ["<b>x\x1b " + u.text for u in valid]
    better = proof(valid, wrong, right, "none", labels=False)
    assert better.startswith("The new model is better") and "\n    before: <b>x " in better and "\x1b" not in better
    assert "may be chance" in proof(valid, wrong[:1] + right[1:], right, "none", labels=False)
    assert all(
        proof(valid, right, after, "none", labels=False).startswith("Nothing improved") for after in (right, wrong)
    )
