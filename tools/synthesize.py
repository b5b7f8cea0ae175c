"""Speaks each line of a text file with espeak-ng, in several voices, and writes a manifest.

python tools/synthesize.py tools/sentences/de.txt de synthetic-de
"""

import argparse
import json
import subprocess
from itertools import product
from pathlib import Path

VOICES = {"m3": 150, "f2": 140, "m1": 165}  # The variant, and its words a minute.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("language")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True)
    lines = args.sentences.read_text(encoding="utf-8").splitlines()
    # Long utterances too, since that is where an int8 model is known to fall behind.
    lines += [" ".join(lines[start : start + 6]) for start in range(0, len(lines), 6)]
    with (args.output / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for (index, text), (variant, speed) in product(enumerate(lines), VOICES.items()):
            name = f"{variant}-{index:03}.wav"
            voice = ["-v", f"{args.language}+{variant}", "-s", str(speed)]
            subprocess.run(["espeak-ng", *voice, "-w", args.output / name, "--stdin"], input=text.encode(), check=True)
            print(json.dumps({"audio_filepath": name, "text": text}, ensure_ascii=False), file=manifest)


if __name__ == "__main__":
    main()
