"""Recognise a corpus's layout from what is there."""

import os
from pathlib import Path

from speechconf.audio import files_under
from speechconf.corpora.librispeech import is_transcript, read_librispeech
from speechconf.corpora.manifest import EXAMPLE, read_manifest
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError


def read_corpus(path: Path) -> list[Utterance]:
    """The utterances of a manifest or a LibriSpeech tree, in order. No audio is opened."""
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where access is denied.
        utterances = _read_folder(path)
    elif is_transcript(path):
        utterances = read_librispeech([path], files_under(path.parent))
    else:
        utterances = read_manifest(path)
    if not utterances:
        raise DataError(f"{path} holds no utterances. Check that it is the right corpus, and complete.")
    return utterances


def _read_folder(folder: Path) -> list[Utterance]:
    files = list(files_under(folder))
    if transcripts := [file for file in files if is_transcript(file)]:
        return read_librispeech(transcripts, files)
    # A folder often holds both a training and a test manifest, so none is picked for the user.
    manifests = [str(file) for file in files if file.suffix.lower() in (".json", ".jsonl")]
    hint = f" If you mean a manifest in it, name the file: {', '.join(manifests[:3])}" if manifests else ""
    raise DataError(
        f"{folder} is not in a known corpus layout. A corpus is a LibriSpeech folder, with *.trans.txt files "
        f"beside the audio, or a manifest file with lines like {EXAMPLE}.{hint}"
    )
