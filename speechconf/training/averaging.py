"""The mean of several checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

from speechconf.errors import UsageError
from speechconf.store import StoredModel, hub, open_model
from speechconf.store.folder import write_description
from speechconf.store.weights import load_network, write_weights
from speechconf.system.atomic import new_folder
from speechconf.training.checkpoints import checkpoints_of


def chosen_models(folders: Sequence[Path], last: int | None) -> list[Path]:
    """Each model folder as it is, and of each run its `last` checkpoints, or all that it has kept."""
    models = []
    for folder in folders:
        kept = checkpoints_of(folder.parent if folder.name == "checkpoints" else folder)
        if not (kept or (folder / hub.CONFIG).exists()):
            raise UsageError(f"{folder} is neither a model's folder nor a run with checkpoints. Check the path.")
        models += kept[-(last or 0) :] or [folder]
    return models


def average_models(folders: Sequence[Path], output: Path) -> None:
    with new_folder(output) as draft:
        *others, newest = (open_model(folder) for folder in folders)
        for other in others:
            if _kind(other) != _kind(newest):
                raise UsageError(f"{other.name} and {newest.name} differ in shape or tokens, so they have no mean.")
        model = load_network(newest)
        for count, other in enumerate(others, start=2):
            tensors = load_network(other).state_dict()
            for name, mean in model.state_dict().items():
                mean.lerp_(tensors[name], 1 / count)
        card = newest.card()
        if others:
            names = ", ".join(f"`{folder.resolve().name}`" for folder in folders)
            card += f"\nThese weights are the mean of {names}. The figures above are those of the last alone.\n"
        write_description(draft, newest.config, newest.tokenizer, card)
        write_weights(draft, model)


def _kind(model: StoredModel) -> tuple[object, bytes | None]:
    return model.config, None if model.tokenizer is None else bytes(model.tokenizer)
