"""Give the recogniser hotwords, and look at the texts that it found less likely."""

from pathlib import Path

import speechconf

clip = Path(__file__).with_name("demo.flac")
recognizer = speechconf.load()

# Hotwords are written as they are given. One that is not said, as Javert here, changes nothing.
transcript = recognizer.transcribe(clip, hotwords={"Morning Train": 1, "Javert": 1.5}, nbest=3)
for hypothesis in transcript.nbest:
    print(f"{hypothesis.score:6.2f}  {hypothesis.text}")
