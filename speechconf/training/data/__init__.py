"""From a corpus to augmented batches."""
