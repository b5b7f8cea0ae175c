"""Running a model over a corpus, and scoring what it gives."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from speechconf.audio import Excerpt, blocks, decoded_seconds, probe
from speechconf.corpora import Utterance, read_corpus
from speechconf.corpora.readers.record import Dialogue, Record
from speechconf.corpora.transcripts import Transcripts
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.formats import nbest_records
from speechconf.pipeline.classifier import Classifier, LabelRecognizer
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.search import Search
from speechconf.pipeline.speakers import Diarization, dialogues, with_speakers
from speechconf.results import Transcript
from speechconf.scoring.labels import LabelScore, are_transcripts
from speechconf.scoring.pairing import pair_systems
from speechconf.scoring.summary import Scorer
from speechconf.system import progress, ranks
from speechconf.system.atomic import check_outputs, new_file

# An utterance's seconds and what `--output` keeps of it, with its `text`; or the reason why it has none.
_Answer = tuple[float, dict[str, Any]] | AudioError
_Advance = Callable[[float], None]


class Evaluation:
    """Reads the corpus and the second system at once, so that a fault in them is told before a model is loaded."""

    def __init__(self, data: Path, scorer: Scorer, speakers: str | None = None) -> None:
        """With `speakers`, which is `channels` or the path of RTTM, each recording is transcribed whole."""
        self._data, self._scorer, self.unreadable = data, scorer, 0
        self.utterances: list[Utterance] = []
        self.scored: list[Utterance] = []
        corpus, durations = read_corpus(data, self._leave_out, audit=False, text_column=scorer.reference_column), []
        self._speakers, corpus = speakers, _whole_recordings(corpus, data) if speakers else corpus
        diarization = Diarization(Path(speakers)) if speakers and speakers != "channels" else None
        self._turns = diarization and {u.id: diarization.turns(u.audio.path, is_alone=len(corpus) == 1) for u in corpus}
        for utterance in corpus:
            try:
                seconds = probe(utterance.audio).duration_seconds
                self.utterances.append(cut := utterance.within(seconds))
                durations.append(seconds if cut is utterance else cut.duration_seconds)
            except AudioError as error:
                self._leave_out(error)
        if not self.utterances:
            raise DataError(f"None of the audio of {data} can be read.")
        mine = slice(ranks.rank(), None, ranks.world_size())
        self.share, self._seconds = self.utterances[mine], progress.total_seconds(durations[mine])
        self._compared = [self._paired(corpus, scorer.compare)] if scorer.compare else []

    def run(
        self,
        name: str,
        recognizer: Recognizer,
        searches: Iterable[Search | None],
        output: Path | None,
        gather: ranks.Gather,
    ) -> None:
        """Takes a search for each of `share`. On rank 0, it sets `labels` for a classifier and `results` for words."""
        classifier, scorer = recognizer.classifier if isinstance(recognizer, LabelRecognizer) else None, self._scorer
        has_words = not classifier or are_transcripts((u.category, u.text) for u in self.utterances)
        if not has_words and (scorer.compare or scorer.details or scorer.report):
            raise UsageError(f"--compare, --details and --report are for transcripts, and {name} gives labels.")
        if classifier and self._speakers:
            raise UsageError(f"--speakers is for transcripts, and {name} gives labels.")
        if classifier:
            self._check_labels(classifier)

        started, audio_seconds, texts = time.perf_counter(), 0.0, []
        with (
            new_file(output) if output and ranks.rank() == 0 else nullcontext() as file,
            progress.bar("Classifying" if classifier else "Transcribing", self._seconds, audio_time=True) as advance,
        ):
            answers = self._labels(classifier, advance) if classifier else self._texts(recognizer, searches, advance)
            if ranks.world_size() > 1:
                answers = self._of_all_ranks(answers, gather)
                if ranks.rank() > 0:
                    return
            for utterance, answer in zip(self.utterances, answers, strict=True):
                if isinstance(answer, AudioError):
                    self._leave_out(answer)
                    continue
                seconds, record = answer
                audio_seconds += seconds
                self.scored.append(utterance)
                texts.append(record["text"])
                if file:
                    print(json.dumps({"id": utterance.id} | record, ensure_ascii=False), file=file)
            if not texts:
                raise DataError(f"None of the audio of {self._data} can be read.")
            check_outputs(output)  # Another process may have written it meanwhile.
        rtfx, engine = audio_seconds / (time.perf_counter() - started), recognizer.engine.description
        self._speed = f"{audio_seconds / 60:,.1f} minutes at {rtfx:.1f}x real time ({engine})"
        self._figures = {"model": name, "engine": engine, "unreadable": self.unreadable}
        self._figures |= {"audio_seconds": round(audio_seconds, 3), "rtfx": round(rtfx, 1)}

        systems = [texts, *([by_id[u.id] for u in self.scored] for by_id in self._compared)]
        self.results = scorer.of_texts(self._entries(self.scored), name, systems) if has_words else None
        pairs = zip((u.category for u in self.scored), texts, strict=True)
        self.labels = LabelScore(classifier.labels, pairs) if classifier else None
        self._scores = [score for score in (self.labels, self.results) if score]

    def as_dict(self) -> dict[str, object]:
        return {name: value for score in self._scores for name, value in score.as_dict().items()} | self._figures

    def summary(self) -> str:
        return "\n".join([*(score.summary() for score in self._scores), self._speed])

    def _leave_out(self, reason: str | AudioError) -> None:
        self.unreadable += 1
        if ranks.rank() == 0:
            progress.note(f"error: {reason}")

    def _of_all_ranks(self, answers: Iterator[_Answer], gather: ranks.Gather) -> Iterator[_Answer]:
        shares = gather(([u.id for u in self.share], list(answers) if self.share else []))
        if any(ids != [u.id for u in self.utterances[rank :: len(shares)]] for rank, (ids, _) in enumerate(shares)):
            raise DataError(f"The ranks see different utterances in {self._data}. Put it on storage that they share.")
        return (shares[index % len(shares)][1][index // len(shares)] for index in range(len(self.utterances)))

    def _entries(self, utterances: list[Utterance]) -> list[Record]:
        entries = []
        for utterance in utterances:
            audio = utterance.audio
            name = audio.member.name if audio.member else str(audio.path)
            channel = None if audio.channel is None else audio.channel + 1
            entries.append(
                Record(
                    utterance.text, self._data, 0, utterance.id, name, channel, audio.offset_seconds, utterance.speaker
                )
            )
        return entries

    def _paired(self, corpus: list[Utterance], path: Path) -> dict[str, str]:
        """Another system's text for each id."""
        audio = {u.id: u.audio for u in corpus}
        side = Transcripts(self._data, "records", self._entries(corpus), is_optional=lambda e: _unreadable(audio[e.id]))
        entries, (texts,) = pair_systems(side, [path], columns=[self._scorer.compare_column], join=False)
        return {entry.id: text for entry, text in zip(entries, texts, strict=True)}

    def _texts(self, recognizer: Recognizer, searches: Iterable[Search | None], advance: _Advance) -> Iterator[_Answer]:
        recordings = [blocks(u.audio) for u in self.share]
        if self._speakers == "channels":
            paths = [u.audio for u in self.share]
            transcripts = dialogues(recognizer, paths, next(iter(searches)), total_seconds=self._seconds)
        else:
            transcripts = recognizer.stream(recordings, searches, total_seconds=self._seconds)
        for utterance, parts in zip(self.share, transcripts, strict=True):
            try:
                attributed = with_speakers(parts, self._turns[utterance.id]) if self._turns else parts
                transcript = Transcript.join(progress.advancing(attributed, advance))
                record: dict[str, Any] = {"text": transcript.text}
                if self._speakers:
                    turns = [(segment.speaker, segment.text) for segment in transcript.segments]
                    record = {"text": Dialogue.of(turns), "segments": [{"speaker": s, "text": t} for s, t in turns]}
                yield transcript.duration, record | nbest_records(transcript)
            except AudioError as error:
                yield error

    def _labels(self, classifier: Classifier, advance: _Advance) -> Iterator[_Answer]:
        for result in classifier.stream(u.audio for u in self.share):
            if isinstance(result, AudioError):
                yield result
            else:
                advance(result.duration)
                yield result.duration, {"text": result.label, "label": result.label}

    def _check_labels(self, classifier: Classifier) -> None:
        known = set(classifier.labels)
        if unknown := [u for u in self.utterances if u.category not in known]:
            listed = ", ".join(map(repr, classifier.labels[:12])) + (", ..." if len(known) > 12 else "")
            raise DataError(
                f"{self._data}: utterance {unknown[0].id} has the label {unknown[0].category!r}, which "
                f"{classifier.model.name} does not know. Its labels are {listed}. Correct or remove the utterances "
                f"with other labels ({len(unknown):,} of {len(self.utterances):,}), or train a model that has them."
            )


def _whole_recordings(corpus: list[Utterance], data: Path) -> list[Utterance]:
    if not any(utterance.speaker for utterance in corpus):
        raise DataError(f"{data} names no speakers to score against. Leave out --speakers.")
    turns = defaultdict(list)
    for u in sorted(corpus, key=lambda u: u.audio.offset_seconds):
        turns[Excerpt(u.audio.path, member=u.audio.member)].append((u.speaker, u.text))
    return [
        Utterance(audio.member.name if audio.member else str(audio.path), audio, Dialogue.of(own))
        for audio, own in turns.items()
    ]


def _unreadable(audio: Excerpt) -> bool:
    """Another run will have left it out, as this one will."""
    try:
        decoded_seconds(audio)
    except AudioError:
        return True
    return False
