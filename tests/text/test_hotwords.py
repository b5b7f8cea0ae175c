import pytest

from speechconf import DataError
from speechconf.text.hotwords import MAX_HOTWORDS, hotword_list

EXPECTED = (("Javert", 1), ("Jean Valjean", 1.5))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "names.txt").write_bytes(content.encode())
        return hotword_list(tmp_path / "names.txt")

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Javert\nJean Valjean: 1.5\n",
        "\ufeff# Names\r\n\r\n Javert \r\nJean  Valjean\t1.5",
        "Javert :1\nJean Valjean :1.5",
        'My list,\nword,weight\n"Javert",\n,\n"Jean Valjean","1.5"\n',
        "Phrase;Boost\nJavert;\nJean Valjean;1,5\n",
    ],
)
def test_a_file_as_people_save_it(read, content, caplog):
    assert read(content) == EXPECTED and not caplog.text


@pytest.mark.parametrize(
    ("line", "expected", "warns"),
    [
        ("Apollo 11", ("Apollo 11", 1), True),
        ("John 3:16", ("John 3:16", 1), True),
        ("Javert 2.5", ("Javert", 2.5), True),
        ("Python 3.12: 1", ("Python 3.12", 1), False),
        ("R2D2,2", ("R2D2", 2), False),
        ("Hello, Dolly", ("Hello, Dolly", 1), False),
        ("Star Wars: A New Hope", ("Star Wars: A New Hope", 1), False),
        ("um: -2", ("um", -2), False),
    ],
)
def test_numbers_and_punctuation_in_a_phrase(read, line, expected, warns, caplog):
    assert read(line) == (expected,)
    assert ("names.txt, line 1" in caplog.text) == warns


@pytest.mark.parametrize(
    "line",
    [
        "Javert\thigh",
        "Javert :x",
        "Javert: nan",
        "Javert: 50",
        "Javert: 1.2.3",
        "a, b, c",
        ": 2",
        ",1.5",
        "---",
        "a" * 999,
    ],
)
def test_a_fault_is_named_with_its_line(read, line):
    with pytest.raises(DataError, match=r"names\.txt, line 3: "):
        read(f"Cosette\n\n{line}\n")


def test_from_python():
    assert hotword_list(dict(EXPECTED)) == hotword_list(iter(["Javert", ("Jean Valjean", 1.5)])) == EXPECTED
    for given in "Javert", [""], [3], {"Javert": "2"}, 3, ["a"] * (MAX_HOTWORDS + 1):
        with pytest.raises(DataError):
            hotword_list(given)
