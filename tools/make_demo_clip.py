"""Makes egs/demo.flac with Piper's LJ Speech voice. It needs `pip install piper-tts`."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

TEXT = "The morning train was late again, so we walked along the river and talked about music."
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))
speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(TEXT)])
samples = 0.7 * soxr.resample(speech, voice.config.sample_rate, 16000)
soundfile.write(Path(__file__).parent.parent / "egs" / "demo.flac", samples, 16000)
