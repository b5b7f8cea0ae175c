"""The blocks that turn a sequence of frames into one vector, and the classifier's head."""
