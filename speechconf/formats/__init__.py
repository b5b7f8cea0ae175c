"""Write transcripts as text, JSON, subtitles or CTM while they are being decoded."""

from speechconf.formats.writers import Format, Source, nbest_records, render

__all__ = ["Format", "Source", "nbest_records", "render"]
