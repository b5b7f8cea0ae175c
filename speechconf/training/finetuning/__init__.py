"""`speechconf finetune`: from the data that a person has to settings for the trainer, and then to proof."""
