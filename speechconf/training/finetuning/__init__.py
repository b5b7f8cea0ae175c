"""`speechconf finetune`: from a user's data to the trainer's settings, and then to a model and its report."""
