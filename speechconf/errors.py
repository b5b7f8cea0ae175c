"""The errors that a user can cause. The command line prints their message and no traceback."""


class SpeechconfError(Exception):
    """Base of every error whose message names a cause that the user can fix."""


class AudioError(SpeechconfError):
    """A recording cannot be read."""


class DataError(SpeechconfError):
    """A transcript, manifest or corpus is malformed or ambiguous."""


class ModelError(SpeechconfError):
    """A model is missing, damaged or of a kind that is not implemented."""


class UsageError(SpeechconfError):
    """An option or argument cannot be honoured."""


class WriteError(SpeechconfError, OSError):
    """A result cannot be written."""


class TrainingError(SpeechconfError):
    """A training run cannot go on with its settings."""
