"""Model folders and importers. Only `weights` needs torch."""

from speechconf.store.folder import StoredModel, open_model

__all__ = ["StoredModel", "open_model"]
