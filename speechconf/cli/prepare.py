"""`speechconf prepare`"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.errors import UsageError
from speechconf.system import progress
from speechconf.system.atomic import check_outputs, new_file

_SHARE = 0.1


def prepare(
    data: shared.CorporaArgument,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="The manifest to write. Without it, only report.")
    ] = None,
    valid: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="Hold out a validation set, and write it here.")
    ] = None,
    valid_share: Annotated[
        float | None, typer.Option(metavar="X", min=0, max=1, help=f"The share to hold out.  [default: {_SHARE}]")
    ] = None,
    valid_speakers: Annotated[str | None, typer.Option(metavar="A,B", help="Hold out these speakers instead.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses what a share holds out.")] = 0,
    decode: Annotated[bool, typer.Option("--decode", help="Read every sample, to find damage inside files.")] = False,
    text_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column, or TextGrid tier, that holds the text.")
    ] = None,
    strip_markup: Annotated[
        bool, typer.Option("--strip-markup", help="Remove noise marks, speaker labels and time stamps from the text.")
    ] = False,
    overwrite: shared.OverwriteOption = False,
) -> None:
    """Check corpora, describe them, and write them as one manifest."""
    from speechconf.corpora.selection import hold_out, hold_out_speakers
    from speechconf.corpora.survey import describe, headline, survey
    from speechconf.corpora.writing import manifest_lines
    from speechconf.text import markup

    _check_split(output, valid, valid_share, valid_speakers)
    check_outputs(output, valid, overwrite=overwrite)
    problems = shared.ProblemTally()
    utterances = survey(
        data,
        problems.report,
        lambda message: progress.note(f"warning: {message}"),
        decode=decode,
        text_column=text_column,
    )
    spoken, removed = markup.strip_markup(utterance.text for utterance in utterances)
    if removed and strip_markup:
        progress.note(f"Removed {markup.describe_removed(removed)}")
        utterances = [
            u if u.text == u.label else replace(u, text=text) for u, text in zip(utterances, spoken, strict=True)
        ]
    elif removed:
        progress.note(f"warning: train would learn {markup.describe_removed(removed)}. --strip-markup removes them.")

    manifests = {output: utterances} if output else {}
    if output and valid:
        if valid_speakers is None:
            split = hold_out(utterances, _SHARE if valid_share is None else valid_share, seed)
        else:
            split = hold_out_speakers(utterances, [name.strip() for name in valid_speakers.split(",")])
        progress.note(f"Holding out whole {split.unit}")
        manifests = {output: split.train, valid: split.valid}
    with ExitStack() as stack:  # The first to be opened appears last, so `output` stands for both.
        for path, part in manifests.items():
            check_outputs(path, overwrite=overwrite)  # Another process may have written it meanwhile.
            file = stack.enter_context(new_file(path))
            file.writelines(manifest_lines(part, path.parent))
            file.flush()  # A full disk must show before either file appears.
    print(describe(utterances), flush=True)  # Only now, since a pipe into `head` may end the command here.
    for path, part in manifests.items():
        progress.note(f"Wrote {path}: {headline(part)}")
    problems.finish()


def _check_split(output: Path | None, valid: Path | None, share: float | None, speakers: str | None) -> None:
    if share is not None and speakers is not None:
        raise UsageError("Give either --valid-share or --valid-speakers.")
    if not valid and (share is not None or speakers is not None):
        raise UsageError("Add --valid FILE.jsonl, to say where the validation set goes.")
    if valid and (not output or output.resolve() == valid.resolve()):
        raise UsageError("With --valid, name another file for the training set with --output.")
