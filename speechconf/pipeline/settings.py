"""The tuned constants of cutting a recording into windows, and of decoding parts of them again."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Settings:
    # Silence.
    steady_seconds: float = 1.0
    steady_db: float = 7.0
    """Silence is a stretch in which no band moves by this much. Speech, however faint, always does."""
    long_silence_seconds: float = 2.0
    """Shorter silences stay in a window: cutting at each would lose the sentence's context."""
    margin_seconds: float = 0.4
    """Silence left beside speech. Without it, a transducer takes the speech for unfinished and adds an "and"."""
    digital_silence_seconds: float = 0.05
    """Zeros for this long skew the frontend's normalisation of the speech around them."""

    # Cuts.
    whole_seconds: float = 36.0
    """A stretch up to this long is an utterance, as the models knew them in training, and is not cut."""
    earliest_cut_seconds: float = 6.0
    latest_cut_seconds: float = 18.0
    """A longer one is cut between these two. Attention costs more a frame the longer the window."""
    pause_seconds: float = 0.42
    pause_db: float = 12.0
    """A pause stays this far below the speech around it. A shorter or shallower dip may be within a word."""
    overlap_seconds: float = 1.5
    """Each side of a cut that has no pause is in both windows, since a window's edge cuts words short."""
    lone_word_seconds: float = 1.0
    padding_seconds: float = 0.25
    """Zeros around a shorter window, which would lose its vowel's colour to normalisation, and around some retries."""

    # Changes of voice. Given a loud and a quiet speaker in one window, a model drops the quiet one.
    change_db: float = 12.0
    """The mean change of the bands' peaks across a pause, which makes that pause a cut."""
    voice_seconds: float = 3.0
    """Each side's peaks are taken over this long, which holds a stressed vowel."""
    shortest_turn_seconds: float = 2.0

    # Bursts of sound, which time the words and tell a gap with speech from an empty one.
    above_noise_db: float = 10.0
    below_peak_db: float = 35.0
    """Anything fainter beside a loud sound is its reverberation."""
    closure_seconds: float = 0.12
    """A shorter dip is the closure of a stop consonant."""
    shortest_burst_seconds: float = 0.08

    # Retries. Models go blank for whole sentences when the speaker or the room changes.
    attempts: int = 3
    sure_confidence: float = 0.8
    """A gap runs from one such word to the next."""
    blank_gap_seconds: float = 1.3
    rough_time_seconds: float = 0.4
    """How much a gap may grow when the words beside it are fitted to the sound."""
    doubtful_gap_seconds: float = 2.5
    """For a gap with doubtful words. It is longer, since a name or two is doubtful at every attempt."""
    gap_sound_seconds: float = 0.6
    """A gap with less sound than this holds no missed speech."""
    least_gain: float = 0.9
    """The summed confidence that a retry must add. Given a cough by itself, a model makes up a doubtful word."""
    least_confidence: float = 0.5
    """The mean that a retry's words must have. Given music by itself, a model may make up a doubtful phrase."""
    tone_share: float = 0.995
    """A word with more of its power at two frequencies is a machine's tone. A hummed syllable may come close."""
    tone_reach_seconds: float = 0.5
    """A word that is too short to have a sound of its own is judged by this much on each side."""

    # Language. Evidence is counted in common words, each by its confidence.
    main_language_words: float = 5.0
    """With less evidence, a recording has no main language yet."""
    language_memory: float = 0.5
    """The share of the evidence that is kept from one buffer to the next, so that a change of language is followed."""
    other_language_words: float = 2.5
    """A window in which another language leads by this much is in that language."""
    foreign_confidence: float = 0.9
    """Unless the user has named the language, a foreign word that is this sure was really said."""
    main_language_penalty: float = 3.0
    given_language_penalty: float = 8.0
    """Nats off each foreign word in a retry."""
    short_answer_words: int = 2
    short_answer_penalty: float = 14.0
    """Under a given language. In a sentence, so much would also take the accents of names."""
    short_answer_share: float = 0.3
    """So few words tell the model no language, so their retry also gives a common word this share of it as a bonus."""
    short_answer_paddings: tuple[int, ...] = (1, 2)
    short_answer_rivals: int = 8
    """The silence around a lone word changes it for the model. So each padding gives this many texts, which vote."""
    least_kept_share: float = 0.8
    """A retry with fewer of the words has lost speech."""
    unknown_language_confidence: float = 0.45
    unknown_language_words: int = 6
    """This many words with a lower mean confidence are guesses at another language. Songs and radio give over 0.55."""

    # Seams.
    same_word_seconds: float = 0.25
    """How far apart two overlapping windows may time one word."""

    # Live.
    live_step_seconds: float = 0.56
    """The audio between two decodings. The delay grows with it, and the cost with its inverse."""
    live_longest_step_seconds: float = 12.0
    live_context_seconds: float = 3.0
    """Settled audio before the open words. With less, the model loses the sentence and the language."""
    live_wait_seconds: float = 0.4
    """A word that two steps agree on must have ended this long ago, since the next may show that it goes on."""
    live_deadline_seconds: float = 1.8
    """A word this old is settled without agreement."""
    live_retry_seconds: float = 3.0
    live_open_seconds: float = 5.0
    """Sound that has given no word for this long is closed, so that music does not make the windows grow."""
    live_language_memory: float = 0.95


DEFAULTS = Settings()
