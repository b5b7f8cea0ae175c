"""What each head is trained on."""
