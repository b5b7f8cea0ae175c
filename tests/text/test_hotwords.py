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
        "word,weight\nJavert,1\n\ufeffword,weight\nJean Valjean,1.5\n",
        "word,weight\n“Javert”,1\nJean Valjean,1.5\n",
        "„Javert“\n« Jean Valjean »: “1.5”",
        "word,weight\nJavert,1E+00\nJean Valjean,1.5E+00",
        "1. Javert\n2) Jean Valjean: 1.5",
        "Javert：1\nJean Valjean：1.5",
    ],
)
def test_a_file_as_people_save_it(read, content, caplog):
    assert read(content) == EXPECTED and not caplog.text


@pytest.mark.parametrize(
    ("line", "expected", "warns"),
    [
        ("Apollo 11", ("Apollo 11", 1), True),
        ("John 3:16", ("John 3:16", 1), True),
        ("GPT 3.5", ("GPT 3.5", 1), True),
        ("Python 3.12: 1", ("Python 3.12", 1), False),
        ("R2D2,2", ("R2D2", 2), False),
        ("Hello, Dolly", ("Hello, Dolly", 1), False),
        ("Star Wars: A New Hope", ("Star Wars: A New Hope", 1), False),
        ("um: -2", ("um", -2), False),
        ("$1,000", ("$1,000", 1), False),
        ("4:3", ("4:3", 1), True),
    ],
)
def test_numbers_and_punctuation_in_a_phrase(read, line, expected, warns, caplog):
    assert read(line) == (expected,)
    assert ("names.txt, line 1" in caplog.text) == warns


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("word,weight\nRoute 66,1.5\nApollo 1,2\n747,3", {"Route 66": 1.5, "Apollo 1": 2, "747": 3}),
        ("Boeing 747:2\nJavert:3", {"Boeing 747": 2, "Javert": 3}),
        ("John 3:5\nPython 3.12\nJavert: 3", {"John 3:5": 1, "Python 3.12": 1, "Javert": 3}),
        ("Rocky 2\nAlien 3\nWeb 2.0", {"Rocky 2": 1, "Alien 3": 1, "Web 2.0": 1}),
        ("Windows 10\nRoute 66\nApollo 1", {"Windows 10": 1, "Route 66": 1, "Apollo 1": 1}),
        ("Name\nJavert\nWord", {"Javert": 1, "Word": 1}),
        ("Word: 1\nExcel", {"Word": 1, "Excel": 1}),
    ],
)
def test_the_other_lines_settle_a_doubt(read, content, expected):
    assert dict(read(content)) == expected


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
        '"Javert',
        "a" * 999,
    ],
)
def test_a_fault_is_named_with_its_line(read, line):
    with pytest.raises(DataError, match=r"names\.txt, line 3: "):
        read(f"Cosette\n\n{line}\n")


@pytest.mark.parametrize("header", ["", "word,weight\n"])
def test_a_spreadsheets_total_is_no_hotword(read, header, caplog):
    assert read(f"{header}Javert,1\nJean Valjean,1.5\nTotal,2.5\n") == EXPECTED
    assert "for a total" in caplog.text
    assert dict(read("Shell\nTotal")) == {"Shell": 1, "Total": 1}


def test_from_python():
    assert hotword_list(dict(EXPECTED)) == hotword_list(iter(["Javert", ("Jean Valjean", 1.5)])) == EXPECTED
    for given in "Javert", [""], [3], {"Javert": "2"}, 3, ["a"] * (MAX_HOTWORDS + 1):
        with pytest.raises(DataError):
            hotword_list(given)


@pytest.mark.parametrize(
    "table",
    [
        'weight,word\n1.5,Javert\n,Jean Valjean\n2,"Boeing 747"\n',
        "My list\nNo;Word;Weight;Remarks\n1;Javert;1,5;a, b\n;;;\n2;Jean Valjean;;\n3;Boeing 747;2;\n",
    ],
)
def test_a_header_tells_the_columns(tmp_path, table):
    (path := tmp_path / "names.csv").write_text(table)
    assert hotword_list(path) == (("Javert", 1.5), ("Jean Valjean", 1), ("Boeing 747", 2))
