import json

import pytest

from speechconf.errors import DataError


def table(*names):
    return "".join(f"{name}\t{index}\n" for index, name in enumerate(names))


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


IN_ORDER = [("0", "0"), ("1", "1")]
SWAPPED = [("0", "1"), ("1", "0")]


@pytest.mark.parametrize(
    ("references", "hypotheses"),
    [
        (["take.1", "take.2"], ["in/take.2.wav", "in/take.1.FLAC"]),
        (["ann.abc1", "ann.def1"], ["ann.def1", "ann.abc1"]),
        (["x1", "y1"], ["y1.bin", "x1.dat"]),
        (["a/x.wav", "b/x.wav"], ["/data/b/x.flac", "/data/a/x.flac"]),
        (["a/wav/x.wav", "b/wav/x.wav"], ["./b/wav/x.wav", "./a/wav/x.wav"]),
        (["x.wav", "a/x.wav"], ["root/a/x.wav", "root/x.wav"]),
        (["in/x.wav", "in/x.mp3"], ["x.mp3", "x.wav"]),
        (["x#1", "x#2"], ["x.wav#2", "x.wav#1"]),
        (["caf\u00e9.wav", "b.wav"], ["b.wav#1", "cafe\u0301.wav#1"]),
    ],
)
def test_paths_pair_with_ids(paired, references, hypotheses):
    assert sorted(paired(table(*references), table(*hypotheses))) == SWAPPED


@pytest.mark.parametrize(
    ("references", "files"),
    [
        (["in/a/x.wav", "in/b/x.wav"], ["a/x.txt", "b/x.txt"]),
        (["in/x.wav", "in/x.mp3"], ["x.wav.txt", "x.mp3.txt"]),
        (["take.1", "take.2"], ["take.1.txt", "take.2.txt"]),
        (["x.wav#1", "x.wav#2"], ["x.channel1.txt", "x.channel2.txt"]),
    ],
)
def test_an_output_folder_pairs_with_its_inputs(paired, references, files):
    assert paired(table(*references), {name: str(index) for index, name in enumerate(files)}) == IN_ORDER


def test_a_moved_corpus_pairs_with_a_note(paired, caplog):
    assert paired(table("old/x.wav", "old/y.wav"), table("new/x.wav", "new/y.wav")) == IN_ORDER
    assert "old/x.wav with new/x.wav" in caplog.text


@pytest.mark.parametrize(
    ("references", "hypotheses", "message"),
    [
        (["u1", "u2"], ["u1"], r"1 in .*ref.txt but not in .*\n  u2 \(.*line 2\)"),
        (["u1"], ["u1", "u2"], r"1 in .*hyp.txt but not in .*\n  u2 \(.*line 2\)"),
        (["u1"], ["u2"], r"(?s)u1.*u2"),
        (["u1", "u2"], ["u1", "u2", "u1"], r"hyp.txt, line 3: u1 was already given in .*line 1"),
        (["u1", "u1"], ["u1", "u1"], "ref.txt, line 2: u1 was already given"),
        (["a/x.wav", "a/y.wav"], ["b/x.wav", "a/y.wav"], "b/x.wav"),
        (["a/x.wav", "b/x.wav"], ["a/x.wav", "c/x.wav"], "c/x.wav"),
        (["a/wav/x.wav", "b/wav/x.wav"], ["a/wav/x.wav", "c/wav/x.wav"], "c/wav/x.wav"),
        (["x"], ["a/x.wav", "b/x.wav"], "b/x.wav"),
        (["x"], ["x.wav#1", "x.wav#2"], "x.wav#2"),
        (["ann.abc"], ["ann.def"], "ann.def"),
    ],
)
def test_a_mismatch_is_refused(paired, references, hypotheses, message):
    with pytest.raises(DataError, match=message):
        paired(table(*references), table(*hypotheses))


def test_channels_in_json_stay_apart(paired):
    output = jsonl(*({"audio": "x.wav", "channel": n + 1, "text": str(n)} for n in range(2)))
    assert paired(table("x#2", "x#1"), output) == SWAPPED
    assert paired(table("x#2", "x#1"), {"x.json": output}) == SWAPPED
    with pytest.raises(DataError, match="2 utterances or channels"):
        paired("the whole call", output)


def test_a_manifest_pairs_by_id_or_by_audio(paired):
    manifest = jsonl(*({"id": f"u{n}", "audio_filepath": f"clip{n}.wav", "text": str(n)} for n in range(2)))
    assert paired(manifest, table("u1", "u0")) == SWAPPED
    assert paired(manifest, table("clip1.wav", "clip0.wav")) == SWAPPED


def test_segments_of_one_recording_pair_by_offset(paired):
    def manifest(*offsets):
        return jsonl(*({"audio_filepath": "x.wav", "offset": t, "text": str(n)} for n, t in enumerate(offsets)))

    assert paired(manifest(0, 2.5), manifest(2.5, 0.0)) == SWAPPED


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("the cat\nhello you\n", "the hat\nhello\n", [("the cat", "the hat"), ("hello you", "hello")]),
        ("go on\ngo\n", "go in\ngo\n\n\n", [("go on", "go in"), ("go", "go")]),
        ("yes\nno\n", "no\nyes\n", [("yes", "no"), ("no", "yes")]),
        ("a\nb\nc\n", "\nb\n\n", [("a", ""), ("b", "b"), ("c", "")]),
        ("a\n\nc\n", "a\nb\n\n", [("a", "a"), ("", "b"), ("c", "")]),
        ("a\n\nb\n", "a\nb\n", [("a", "a"), ("b", "b")]),
        ("COVID-19 (sadly)", "covid nineteen", [("COVID-19 (sadly)", "covid nineteen")]),
    ],
)
def test_plain_lines_pair_in_order(paired, reference, hypothesis, expected):
    assert paired(reference, hypothesis) == expected


def test_plain_lines_must_be_as_many_on_both_sides(paired):
    with pytest.raises(DataError, match=r"has 3 lines of text and .* has 2"):
        paired("a\nb\nc\n", "a\nb\n")


@pytest.mark.parametrize(("one", "two"), [("ann", "bob"), ("1", "2"), ("A1", "A2")])
def test_a_first_word_that_may_be_an_id_is_asked_about(paired, one, two):
    sides = f"{one} a\n{two} b\n", f"{two} c\n{one} d\n"
    with pytest.raises(DataError, match=r"ref.txt, line 1: cannot tell.*--ids.*--no-ids"):
        paired(*sides)
    assert paired(*sides, ids=True) == [("a", "d"), ("b", "c")]
    assert paired(*sides, ids=False) == [(f"{one} a", f"{two} c"), (f"{two} b", f"{one} d")]


def test_one_line_with_an_id_against_bare_text(paired):
    with pytest.raises(DataError, match="--ids"):
        paired("utt1 one two", "one too")
    assert paired("utt1 one two", "one too", ids=True) == [("one two", "one too")]


def test_ids_on_one_side_only(paired):
    with pytest.raises(DataError, match="--no-ids if those are spoken words"):
        paired("utt1 a\nutt2 b\n", "a\nb\n")
    with pytest.raises(DataError, match="--no-ids to pair the texts in order"):
        paired("0\n1\n", table("x.wav", "y.wav"))
    assert paired("0\n1\n", table("x.wav", "y.wav"), ids=False) == IN_ORDER


def test_two_empty_files_are_not_a_perfect_score(paired):
    with pytest.raises(DataError, match="hold no text"):
        paired("", "\n")


def test_an_empty_file_against_a_corpus_is_named(paired):
    with pytest.raises(DataError, match=r"hyp.txt holds no text"):
        paired("utt1 a\nutt2 b\n", "")


def test_a_recording_that_ctm_leaves_out_is_deleted_with_a_note(paired, caplog):
    assert paired("utt1 a\nutt2 b\n", "utt2 1 0.0 1.0 c\n") == [("a", ""), ("b", "c")]
    assert "no words for 1 of the recordings, such as utt1" in caplog.text
