"""Write transcripts as text, JSON, subtitles or CTM while they are being decoded."""

from speechconf.formats.writers import Format, Source, render

__all__ = ["Format", "Source", "render"]
