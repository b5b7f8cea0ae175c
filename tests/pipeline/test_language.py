"""Holding a multilingual model to a language. The model is a stand-in that finds the wrong word a little likelier."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import RATE, ToneEngine, hoarse, noise, sing, tiny_model, train_tokenizer

from speechconf import Recognizer, UsageError
from speechconf.config import CtcConfig
from speechconf.results import Token, Word
from speechconf.search.languages import all_languages
from speechconf.search.words import Clock, timed_words

CODES = "en", "de", "fr", "ru"
WORDS = [word for code in CODES for word in all_languages()[code].words] + ["müller", "müde"]
TOKENIZER = train_tokenizer(" ".join(WORDS), model_type="word", vocab_size=len(set(WORDS)) + 1, character_coverage=1)
ENGLISH, GERMAN = ["the", "and", "of", "that", "it", "you"] * 2, ["der", "und", "ist", "ich", "nicht", "sie"] * 2


class ScriptedEngine(ToneEngine):
    """A sentence is known by its tone. Each of its words is sure, or is a table of probabilities."""

    def __init__(self, sentences):
        super().__init__(TOKENIZER)
        self.sentences = sentences

    def hear(self, waveform):
        sentence = self.sentences[round(np.abs(np.fft.rfft(waveform)).argmax() * RATE / len(waveform) / 400) - 1]
        log_probs = np.full((len(waveform) // 1280, self.blank + 1), -30, np.float32)
        log_probs[:, -1] = 0
        for index, word in enumerate(sentence):
            row = log_probs[(2 * index + 1) * len(log_probs) // (2 * len(sentence))]
            row[-1] = -30
            for text, probability in ({word: 0.99} if isinstance(word, str) else word).items():
                row[TOKENIZER.encode(text)[0]] = np.log(probability)
        return log_probs


def transcribe(*sentences, **options):
    config = tiny_model().config.model_copy(update={"head": CtcConfig(vocabulary_size=len(TOKENIZER))})
    recognizer = Recognizer(SimpleNamespace(name="m", config=config, tokenizer=TOKENIZER), ScriptedEngine(sentences))
    recognizer.languages = {code: all_languages()[code] for code in CODES}
    parts = [
        hoarse(sing([tone] * len(sentence))) for tone, sentence in zip(["do", "re", "mi"], sentences, strict=False)
    ]
    return recognizer.transcribe(
        np.concatenate([np.r_[part, noise(3, level=0)] for part in parts]), sample_rate=RATE, **options
    )


def test_the_main_language_steadies_a_short_answer_even_before_it():
    answer = [{"nein": 0.6, "nine": 0.3}]
    assert transcribe(answer).text == "nein"
    assert transcribe(answer, language="EN-gb").text == "nine"
    transcript = transcribe(answer, ENGLISH)
    assert (transcript.text.split(), transcript.language) == (["nine", *ENGLISH], "en")


def test_a_doubtful_lone_word_is_taken_for_an_answer_and_not_for_part_of_a_sentence():
    assert transcribe([{"for": 0.6, "four": 0.3}], language="en").text == "four"
    assert transcribe([{"for": 0.9, "four": 0.1}], language="en").text == "for"
    assert transcribe([{"no": 0.6, "nine": 0.3}], language="en").text == "no"


def test_drift_within_a_sentence_is_mended_and_a_sure_foreign_word_stays():
    assert transcribe([*GERMAN, {"but": 0.6, "aber": 0.3}, *GERMAN]).words[12].text == "aber"
    assert transcribe([*GERMAN, {"but": 0.95, "aber": 0.05}, *GERMAN]).words[12].text == "but"


def test_a_real_change_of_language_is_followed():
    doubtful = [{word: 0.85, "the": 0.1} for word in GERMAN[:6]]
    transcript = transcribe(ENGLISH, doubtful, ENGLISH)
    assert (transcript.text.split(), transcript.language) == ([*ENGLISH, *GERMAN[:6], *ENGLISH], "en")


def test_a_given_language_rules_out_other_scripts_but_not_names_or_hotwords():
    sentence = [*ENGLISH, {"три": 0.999, "three": 1e-6}, {"müller": 0.99, "one": 1e-4}]
    assert transcribe(sentence, language="en").text.endswith("three müller")
    assert transcribe(sentence, language="en", hotwords=["три"]).text.endswith("три müller")


def test_guesswork_is_flagged_and_an_unknown_code_is_refused():
    assert transcribe([{word: 0.3} for word in ENGLISH]).language == "und"
    with pytest.raises(UsageError, match="Its languages are en, de, fr, ru"):
        transcribe(ENGLISH, language="ja")


@pytest.mark.parametrize(
    ("spoken", "written"),
    [("καλός", None), ("τους,", None), ("всё", None), ("Её.", None), ("идёт", None), ("ёлка", None), ("п'ять", None),
     ("день»", "день\ufffd"), ("señor", "se\ufffdor")],
)  # fmt: skip
def test_a_letter_without_a_token_is_restored_or_marked(spoken, written):
    tokenizer = train_tokenizer("καλό του всЕе.,идт лка пять день seor", model_type="char", hard_vocab_limit=False)
    tokens = [Token(id, frame, frame + 1, 1.0) for frame, id in enumerate(tokenizer.encode(spoken))]
    (word,) = map(Word, *timed_words(tokens, tokenizer, Clock(0, 1280, 0, 9)))
    assert word.text == (written or spoken)
