"""Write who said what, from a diariser's turns: python egs/diarize.py RECORDING.wav

With a recording, this needs `pip install pyannote.audio` and a Hugging Face login that may use its model.
Without one, it runs on the demo clip with made-up turns.
"""

import sys
from pathlib import Path

import speechconf
from speechconf.formats import Source, render
from speechconf.pipeline.speakers import Turn, with_speakers

if recording := next((name for name in sys.argv[1:] if name.endswith(".wav")), None):
    from pyannote.audio import Pipeline

    diarization = Pipeline.from_pretrained("pyannote/speaker-diarization-community-1")(recording).speaker_diarization
    with Path(recording).with_suffix(".rttm").open("x") as file:
        diarization.write_rttm(file)  # For `speechconf transcribe RECORDING.wav --speakers RECORDING.rttm`.
    turns = [Turn(span.start, span.end, label) for span, _, label in diarization.itertracks(yield_label=True)]
else:
    recording = str(Path(__file__).with_name("demo.flac"))
    turns = [Turn(0.0, 2.0, "SPEAKER_00"), Turn(2.0, 6.0, "SPEAKER_01")]

parts = with_speakers([speechconf.load().transcribe(recording)], turns, names=["Ann", "Bo"])
print("".join(render("md", Source(recording), parts)), end="")
