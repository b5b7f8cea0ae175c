"""`speechconf classify`"""

from contextlib import ExitStack
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.errors import AudioError, UsageError
from speechconf.formats.source import json_line, printable
from speechconf.results import Classification
from speechconf.system import progress, ranks


def classify(
    audio: shared.AudioArgument,
    model: shared.ModelOption,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object a line, with every label's probability.")
    ] = False,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Give each recording a label, with its probability."""
    from speechconf.pipeline.jobs import planning
    from speechconf.pipeline.loading import load_classifier

    if ranks.world_size() > 1:
        raise UsageError("Several ranks cannot share standard output. Run classify without torchrun or srun.")
    problems = shared.ProblemTally()
    with ExitStack() as stack:
        plan = planning.plan(audio, False, None, stack, problems.report)
        if plan.tasks:
            classifier = load_classifier(model, device=device, precision=precision, threads=threads)
            with progress.bar("Classifying", len(plan.tasks)) as advance:
                for task, result in zip(plan.tasks, classifier.stream(task.path for task in plan.tasks), strict=True):
                    if isinstance(result, AudioError):
                        problems.report(task.explain(result))
                    else:
                        progress.output(_json(task.name, result) if as_json else _text(task.name, plan.several, result))
                    advance(1)
    if problems.count:
        raise typer.Exit(1)


def _text(name: str, named: bool, result: Classification) -> str:
    start = f"{printable(name)}\t" if named else ""
    return f"{start}{result.label}\t{result.scores[result.label]:.4f}\n"


def _json(name: str, result: Classification) -> str:
    scores = {label: round(score, 6) for label, score in result.scores.items()}
    return json_line({"audio": name, "label": result.label, "scores": scores, "duration": round(result.duration, 3)})
