"""A smaller model for one kind of audio, made from that audio alone."""
