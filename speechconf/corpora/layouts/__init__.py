"""The layouts of corpora. Each joins the records of a reader with their audio."""
