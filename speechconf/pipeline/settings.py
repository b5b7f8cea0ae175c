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
    lone_word_margin_seconds: float = 0.25
    """Zeros around a shorter window. Normalised over nothing but itself, a word would lose its vowel's colour."""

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
    doubtful_gap_seconds: float = 2.5
    """For a gap with doubtful words. It is longer, since a name or two is doubtful at every attempt."""
    gap_sound_seconds: float = 0.6
    """A gap with less sound than this holds no missed speech."""
    least_gain: float = 0.9
    """The summed confidence that a retry must add. Given a cough by itself, a model makes up a doubtful word."""
    edge_seconds: float = 0.3
    """Word times are not exact, so this much at each end of a gap may be part of the word beside it."""

    # Seams.
    same_word_seconds: float = 0.25
    """How far apart two overlapping windows may time one word."""


DEFAULTS = Settings()
