"""The mean of several checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

from speechconf.atomic import new_folder
from speechconf.errors import UsageError
from speechconf.store import StoredModel, open_model
from speechconf.store.weights import load_network, write_description, write_weights
from speechconf.training.checkpoints import checkpoints_of


def chosen_models(folders: Sequence[Path], last: int | None) -> list[Path]:
    """Each model folder as it is, and of each run its `last` checkpoints, or all that it has kept."""
    return [model for folder in folders for model in checkpoints_of(folder)[-(last or 0) :] or [folder]]


def average_models(folders: Sequence[Path], output: Path) -> None:
    with new_folder(output) as draft:
        *others, newest = (open_model(folder) for folder in folders)
        for other in others:
            if _kind(other) != _kind(newest):
                raise UsageError(f"{other.name} and {newest.name} differ in shape or tokens, so they have no mean.")
        model = load_network(newest)
        for count, other in enumerate(others, start=2):
            for mean, tensor in zip(
                model.state_dict().values(), load_network(other).state_dict().values(), strict=True
            ):
                mean.lerp_(tensor, 1 / count)
        card = newest.card()
        if others:
            names = ", ".join(f"`{folder.resolve().name}`" for folder in folders)
            card += f"\nThese weights are the mean of {names}. The figures above are those of the last alone.\n"
        write_description(draft, newest.config, newest.tokenizer, card)
        write_weights(draft, model)


def _kind(model: StoredModel) -> tuple[object, bytes | None]:
    return model.config, None if model.tokenizer is None else bytes(model.tokenizer)
