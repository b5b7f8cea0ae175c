"""What each of two ranks does for `test_ranks.py`. It saves what it finds."""

import sys
from copy import deepcopy
from pathlib import Path

import torch
from singing import PLAIN, gradient, longest, settings, trainer

from speechconf.training import run
from speechconf.training.data.sampler import Rows


def observe(corpus, output, group=None):
    found = {}
    for name, option in {"layer": "data.pass_seconds=1.5", "batch": "model.encoder.conv_norm=batch"}.items():
        made = trainer(corpus, output, *PLAIN, option, group=group)
        rows = longest(made)
        # With one utterance, one rank has nothing to do.
        found[name] = [gradient(made, Rows(rows.indices[:count], rows.width)) for count in (3, 1)]
        found[f"{name} state"] = deepcopy(made.learner.model.state_dict())
    made.learner.model.head.output.bias.data.zero_()  # So that it predicts more than blanks.
    return found, made


def save_findings(corpus, output, group):
    found, made = observe(corpus, output / "unused", group)
    predictions = made.validator.run(made.learner.model.eval()).predictions
    (batch,) = made.load(made.sampler.batch(0))[1]
    if group.rank == 1:
        batch.waveforms[0, 0] = torch.nan
    applied = trainer(corpus, output / "unused", group=group).learner.step([batch], 10, 0, 1.0).isfinite().all().item()
    torch.save((found, predictions, applied), output / f"{group.rank}.pt")


def main(corpus, output):
    """Ranks can meet only once, so the findings are made within the run's own group."""
    create_trainer = run.create_trainer

    def after_findings(settings, group):
        save_findings(corpus, output, group)
        return create_trainer(settings, group)

    run.create_trainer = after_findings
    run.train(settings(corpus, output / "run", *PLAIN))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
