"""Transcribe a file, look at its words, and transcribe several arrays at once."""

from pathlib import Path

import soundfile

import speechconf

clip = Path(__file__).with_name("demo.flac")
recognizer = speechconf.load()

transcript = recognizer.transcribe(clip)
print(transcript.text)
for word in transcript.words:
    print(f"{word.start:5.2f} {word.end:5.2f} {word.confidence:4.0%}  {word.text}")

samples, rate = soundfile.read(clip)
middle = round(transcript.words[6].start * rate)
for half in recognizer.transcribe_many([samples[:middle], samples[middle:]], sample_rate=rate):
    print(f"{half.duration:.1f} s: {half.text}")
