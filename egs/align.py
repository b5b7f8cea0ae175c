"""Time the words of a known text, which here has a sentence that is never spoken."""

from pathlib import Path

import speechconf

text = "The morning train was late (again!), so we walked along the river and talked about music. It began to snow."
aligned = speechconf.load().align(Path(__file__).with_name("demo.flac"), text)

for word in aligned.words:
    print(f"{word.start:5.2f} {word.end:5.2f}  {word.text}{'' if word.matched else '  (not found)'}")
for mismatch in aligned.mismatches:
    print(mismatch)
