"""Jobs over many files: what to do, what is done, and running, scoring or tuning on them."""
