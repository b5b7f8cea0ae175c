"""Who spoke: from the channels of a recording, or from a diariser's turns."""

from speechconf.corpora.readers.rttm import Turn
from speechconf.pipeline.speakers.channels import channel_names, check_dialogue, dialogue, dialogues
from speechconf.pipeline.speakers.turns import Diarization, checked_names, with_speakers

__all__ = [
    "Diarization",
    "Turn",
    "channel_names",
    "check_dialogue",
    "checked_names",
    "dialogue",
    "dialogues",
    "with_speakers",
]
