"""Write transcripts as text, JSON, subtitles, documents or a corpus while they are being decoded."""

from speechconf.formats.source import Source
from speechconf.formats.writers import EXTENSIONS, Format, Style, nbest_records, render

__all__ = ["EXTENSIONS", "Format", "Source", "Style", "nbest_records", "render"]
