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
from speechconf.errors import DataError, WriteError
from speechconf.results import Word
from speechconf.training.data.exclusions import Exclusions
from speechconf.training.finetuning import filtering, spelling
from speechconf.training.finetuning.matching import Decoded, cut, look_shuffled, mismatch
from speechconf.training.finetuning.report import report
from speechconf.training.finetuning.spelling import restore_style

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


def decoded(text, said, confidence=1.0, seconds=None):
    """Each word of `said` takes 0.4 s, and so does each `_`, which is a pause."""
    words = [Word(word, 0.4 * at, 0.4 * (at + 1), confidence) for at, word in enumerate(said.split()) if word != "_"]
    return Decoded(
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
        ("NOTHING DECODED", "", "Nothing decoded."),
    ],
)
def test_case_and_punctuation_come_from_the_model_and_words_from_the_user(written, said, wanted):
    assert restore_style([decoded(written, said)]) == [wanted]


def test_a_misrecognised_name_is_written_as_elsewhere():
    assert (
        restore_style([decoded("ASK TOM", "Ask Tom."), decoded("SO HE TOLD TOM", "So a toll to.")])[1]
        == "So he told Tom."
    )


def test_only_a_confident_hypothesis_can_contradict_a_transcript():
    assert "differs from" in mismatch(SENTENCES[0], decoded("", SENTENCES[3]).words, 3)
    assert mismatch(SENTENCES[0], decoded("", SENTENCES[3], confidence=0.6).words, 3) is None
    assert "transcript lacks" in mismatch(SENTENCES[0], decoded("", " ".join(SENTENCES[:3])).words, 8)
    assert "more text than fits" in mismatch(" ".join(SENTENCES), [], 2)
    assert (
        mismatch("It was 1984 or 1985", decoded("", "it was nineteen eighty four or nineteen eighty five").words, 3)
        is None
    )


def test_shuffled_transcripts_are_told_from_hard_speech():
    mumbled = [text.replace("e", "a").replace("t", "d").replace("o", "u").replace("s", "z") for text in SENTENCES]
    assert not look_shuffled([decoded(text, said, 0.3) for text, said in zip(SENTENCES, mumbled, strict=True)])
    assert look_shuffled(
        [decoded(text, said, 0.3) for text, said in zip(SENTENCES, mumbled[3:] + mumbled[:3], strict=True)]
    )
    lengths = np.random.default_rng(0).integers(2, 20, (2, 60))
    assert not look_shuffled(
        [decoded("კი " * n + chr(0x10D0 + other), "", seconds=0.3 * n + 0.1 * other) for n, other in lengths.T]
    )
    assert look_shuffled([decoded("კი " * n + chr(0x10D0 + other), "", seconds=0.3 * other) for n, other in lengths.T])


def test_a_few_commands_are_not_taken_for_shuffled():
    assert not look_shuffled([decoded("Xiaomi", said) for said in ["show me", "shall we"] * 30])


def test_rolling_captions_have_text_that_is_not_spoken():
    assert "not in the audio" in mismatch(" ".join(SENTENCES[1:3]), decoded("", SENTENCES[2]).words, 3)


def test_cues_of_a_well_written_recording_stay_as_they_are():
    texts = ["When we got to the", "station, it was shut.", "and Anna said that we", "should walk", "home."]
    cues = [decoded(text, text.capitalize().rstrip(".") + ".") for text in texts]
    cues = [Decoded(replace(cue.utterance, audio=Excerpt(Path("a.wav"), 0, 2)), cue.words) for cue in cues]
    assert restore_style(cues) == texts


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("JOHN: Well (laughs) no. >> MARY ANN: Yes [door slams shut].", "Well no. Yes."),
        ("Speaker 1 (00:01): hello <unk> there", "hello there"),
        ("0:00 the train 0:04 was late 10:02 again", "the train was late again"),
        ("At 9:30 (as we had said) or 8:15", "At 9:30 (as we had said) or 8:15"),
        ("HE SAID: GO", "HE SAID: GO"),
        ("We met (in Paris) last year", "We met (in Paris) last year"),
        ("NASA: the agency said no", "NASA: the agency said no"),
    ],
)
def test_markup_is_removed_and_reported_and_spoken_words_stay(text, spoken, capsys):
    assert cleaned(text) == spoken
    assert ("Cleaned from the transcripts" in capsys.readouterr().err) == (text != spoken)


def cleaned(text):
    return filtering.with_text([decoded(text, "").utterance], Exclusions())[0].text


def test_damaged_and_empty_audio_is_left_out_and_a_cue_ends_with_its_recording(tmp_path):
    for name, seconds in ("a.wav", 3), ("b.flac", 20), ("c.wav", 0):
        soundfile.write(tmp_path / name, noise(seconds), RATE)
        (tmp_path / name).with_suffix(".txt").write_text("do")
    (tmp_path / "a.txt").rename(tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:03:00,000\ndo\n")
    (tmp_path / "b.flac").write_bytes((tmp_path / "b.flac").read_bytes()[:200_000])
    (kept,) = filtering.with_labels(filtering.read_timed(tmp_path, left_out := Exclusions()), left_out, math.inf)
    assert kept.audio.duration_seconds == kept.duration_seconds == 2
    assert len(left_out.lines) == 2


def test_a_long_recording_is_cut_at_pauses_and_keeps_its_misrecognised_words():
    said = " _ _ _ ".join(SENTENCES).replace("had brought an", "at pro ton")
    pieces = list(cut(decoded(" ".join(SENTENCES), said)))
    assert [(piece.utterance.text, fault) for piece, fault in pieces] == [(text, None) for text in SENTENCES]
    for piece, _ in pieces:
        audio = piece.utterance.audio
        assert 0 <= piece.words[0].start - audio.offset_seconds <= 0.501
        assert -0.002 <= audio.offset_seconds + audio.duration_seconds - piece.words[-1].end <= 0.501


def test_speech_without_pauses_is_cut_short_enough():
    text = " ".join(SENTENCES * 3)
    pieces = [piece for piece, _ in cut(decoded(text, text))]
    assert " ".join(piece.utterance.text for piece in pieces) == text
    assert all(4 < piece.seconds <= 10 for piece in pieces)


def test_passages_missing_on_either_side_are_left_out():
    written, said = [*SENTENCES[:2], *SENTENCES[3:]], [*SENTENCES[:5], *SENTENCES[6:]]
    pieces = list(cut(decoded(" ".join(written), " _ _ _ ".join(said))))
    assert [fault for _, fault in pieces if fault] == [
        "with speech that the transcript lacks",
        "with text that is not in the audio",
    ]
    assert all(piece.utterance.text == piece.text for piece, fault in pieces if not fault)
    assert sum(len(piece.words) for piece, fault in pieces if not fault) >= 30


def recorded(folder, name, samples, text):
    soundfile.write(path := folder / f"{name}.wav", samples, RATE)
    return Utterance(str(name), Excerpt(path), text, duration_seconds=len(samples) / RATE)


@pytest.fixture
def transcriber(tones, tmp_path):
    tones.model.weights = Path(__file__)
    return partial(filtering.transcribe_cached, tones, tmp_path / "notes")


def test_checking_leaves_out_silence_and_refuses_a_corpus_that_does_not_match(transcriber, tmp_path):
    songs = [melody(8, seed) for seed in range(10)]
    corpus = [recorded(tmp_path, index, sing(song), " ".join(song)) for index, song in enumerate(songs)]
    silent, left_out = recorded(tmp_path, "silent", noise(2, level=1e-4), "do re"), Exclusions()
    kept = filtering.check_and_cut(transcriber, [silent, *corpus], left_out, math.inf)
    assert [one.utterance for one in kept] == corpus
    assert left_out.reasons == {"with no speech in the audio": 1}
    assert [
        one.utterance for one in filtering.check_without_model([silent, *corpus], left_out, math.inf, trusted=False)
    ] == corpus
    wrong = [recorded(tmp_path, index, sing(song), SENTENCES[index % 8]) for index, song in enumerate(songs)]
    with pytest.raises(DataError, match="do not belong to their audio"):
        filtering.check_and_cut(transcriber, wrong, Exclusions(), math.inf)


def test_checking_stops_at_its_deadline(transcriber, tmp_path):
    corpus = [recorded(tmp_path, index, sing(song := melody(90, index)), " ".join(song)) for index in range(12)]
    kept = filtering.check_and_cut(transcriber, corpus, left_out := Exclusions(), allowed_seconds=0)
    assert len(kept) == 9 and left_out.reasons == {"for which --max-minutes leaves no time": 3}
    assert len(filtering.check_without_model(corpus, left_out, allowed_seconds=0, trusted=False)) == 9
    assert len(list(filtering.with_labels(corpus, left_out, allowed_seconds=0))) == 9


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_disk_under_the_hypotheses_names_the_file(transcriber, tmp_path):
    (tmp_path / "notes").symlink_to("/dev/full")
    with pytest.raises(WriteError, match="notes: No space left"):
        list(transcriber([recorded(tmp_path, "a", sing(["do"]), "do")]))


def test_each_channel_of_a_long_call_is_transcribed_and_cut_on_its_own(transcriber, tmp_path):
    songs = [melody(100, seed) for seed in range(2)]
    soundfile.write(path := tmp_path / "call.wav", np.stack(list(map(sing, songs)), axis=1), RATE)
    for channel, song in enumerate(songs):
        side = Utterance("a", Excerpt(path, channel=channel), " ".join(song), duration_seconds=32)
        pieces = filtering.check_and_cut(transcriber, [side], Exclusions(), math.inf)
        assert " ".join(piece.utterance.text for piece in pieces) == side.text
        parts = [*(piece.utterance for piece in pieces), *filtering.with_labels([side], Exclusions(), math.inf)]
        assert len(parts) > 6 and {part.audio.channel for part in parts} == {channel}


def test_a_sample_is_spread_over_the_corpus_and_has_every_label():
    labels = ["common"] * 1000 + ["rare"] * 3
    drawn = filtering.stratified_sample(
        (Utterance("a", Excerpt(Path("a")), label, label=label) for label in labels), 106
    )
    assert [one.label for _, one in drawn].count("rare") == 3
    assert 35 < sum(index < 500 for index, _ in drawn) < 65


def test_a_transcript_that_is_too_long_to_align_is_left_out():
    utterances, left_out = [decoded("do " * count, "").utterance for count in (MAX_WORDS + 1, 1)], Exclusions()
    assert [one.text for one in filtering.with_text(utterances, left_out)] == ["do"]
    assert "words in one transcript" in left_out.summary()


def test_punctuation_that_a_model_never_writes_goes_and_letters_are_added():
    base = train_tokenizer("the cafe isn't open at all", model_type="char", vocab_size=15)
    text = cleaned("The “CAFÉ” [noise] isn’t open—at all, 5%!")
    spelt = spelling.with_base_tokenizer([text], base)
    assert spelt.texts == ["the café isn't open at all 5%"]
    assert len(spelt.tokenizer) == len(base) + 3
    assert spelt.tokenizer.encode("the cafe") == base.encode("the cafe")
    assert spelt.tokenizer.decode(spelt.tokenizer.encode(spelt.texts[0])) == spelt.texts[0]
    assert not spelling.is_new_alphabet([text], base)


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
    assert spelling.is_new_alphabet([text], TOKENIZER)
    spelt = spelling.with_new_tokenizer([text], TOKENIZER)
    assert spelt.tokenizer.decode(spelt.tokenizer.encode(spelt.texts[0])) == wanted
    assert not spelling.is_new_alphabet([text], spelt.tokenizer)


def test_the_report_says_plainly_what_changed():
    valid = [Utterance(str(index), Excerpt(Path("a")), text) for index, text in enumerate(SENTENCES * 3)]
    right, wrong = [u.text for u in valid], ["<b>x\x1b " + u.text for u in valid]
    better = report(valid, wrong, right, "none", "WER")
    assert better.scores.startswith("The new model is better") and not better.is_worse
    assert "\n    before:    <b>x " in better.examples and "\x1b" not in better.examples
    assert not any(sentence in better.scores for sentence in SENTENCES)
    assert "may be chance" in report(valid, wrong[:1] + right[1:], right, "none", "WER").scores
    for after in right, wrong, wrong[:1] + right[1:]:
        result = report(valid, right, after, "none", "WER")
        assert result.scores.startswith("Nothing improved") and result.is_worse == (after != right)
