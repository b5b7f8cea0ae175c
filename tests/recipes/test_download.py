import io
import re
import tarfile
from hashlib import md5

import pytest

from speechconf.corpora import read_corpus

CONTENT = bytes(range(250)) * 4


@pytest.fixture
def fetch(shell, recipes, server, work):
    server.files["/a"] = CONTENT
    work.mkdir()
    script, checksum = 'source "$0"; fetch "$@"', md5(CONTENT).hexdigest()
    arguments = recipes / "common.sh", f"{server.url}/a", work / "a", checksum
    return lambda status=0: shell("bash", "-c", script, *arguments, status=status)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def archive(folder, name):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as file:
        file.add(folder, name)
    return content.getvalue()


def test_a_finished_download_is_skipped(fetch, server, work):
    fetch()
    assert "Skipping" in fetch().stderr
    assert (files(work), server.requests) == ({"a": CONTENT}, [("/a", None)])


@pytest.mark.parametrize(
    ("have", "resumes", "ranges"),
    [(300, True, ["bytes=300-"]), (300, False, ["bytes=300-", None]), (1000, True, [])],
)
def test_a_partial_file_is_completed(fetch, server, work, have, resumes, ranges):
    (work / "a.part").write_bytes(CONTENT[:have])
    server.resumes = resumes
    fetch()
    assert (files(work), [wanted for _, wanted in server.requests]) == ({"a": CONTENT}, ranges)


def test_a_connection_that_keeps_breaking_loses_no_byte(fetch, server, work):
    server.breaks_after = 150
    assert "same command again" in fetch(status=1).stderr
    assert files(work) == {"a.part": CONTENT[:750]}
    fetch()
    assert [wanted for _, wanted in server.requests] == [None, *(f"bytes={n}-" for n in range(150, 1000, 150))]
    assert files(work) == {"a": CONTENT}


def test_a_wrong_checksum_leaves_nothing_to_resume(fetch, work):
    (work / "a.part").write_bytes(b"damaged")
    assert "checksum" in fetch(status=1).stderr
    assert files(work) == {}
    fetch()
    assert files(work) == {"a": CONTENT}


def test_an_error_page_is_not_kept(fetch, server, work):
    server.files.clear()
    assert "404" in fetch(status=1).stderr
    assert files(work) == {}


def test_librispeech_downloads_what_its_config_needs(warm_start, shell, recipes, server, work, librispeech):
    resources = {"train-clean-5": 31, "dev-clean-2": 31}
    resources |= dict.fromkeys(["dev-clean", "dev-other", "test-clean", "test-other"], 12)
    root, script = librispeech(*resources), recipes / "librispeech" / "run.sh"
    text = script.read_text()
    for name, resource in resources.items():
        content = server.files[f"/{resource}/{name}.tar.gz"] = archive(root / name, f"LibriSpeech/{name}")
        text = re.sub(rf"(\[{name}\]='\d+ )\w+", rf"\g<1>{md5(content).hexdigest()}", text)
    command = script, "--config", "tiny", "--work", work, "--mirror", server.url + "/"
    assert "checksum 5df7d4e78065366204ca6845bb08f490" in shell(*command, status=1).stderr

    script.write_text(text)
    server.requests.clear()
    shell(*command, "--stop-stage", "1")
    shell(*command, "--stop-stage", "2")
    assert [path for path, _ in server.requests] == list(server.files)
    assert [path.name for path in (work / "download").iterdir()] == ["LibriSpeech"]
    for manifest, subset in ("train", "train-clean-5"), ("valid", "dev-clean-2"), ("test-other", "test-other"):
        written = read_corpus(work / "data" / f"{manifest}.jsonl")
        assert [u.id for u in written] == [u.id for u in read_corpus(root / subset)]


def test_an4_is_checked_by_its_content(shell, recipes, server, work, an4):
    script = recipes / "an4" / "run.sh"
    commit = re.search(r"commit=(\w+)", script.read_text())[1]
    server.files[f"/{commit}.tar.gz"] = archive(an4, f"an4-{commit}")
    command = script, "--work", work, "--mirror", server.url, "--stop-stage", "1"
    assert "checksum" in shell(*command, status=1).stderr
    assert files(work / "download") == {}

    lists = [an4 / "etc" / f"an4_{part}.{kind}" for part in ("train", "test") for kind in ("fileids", "transcription")]
    checksum = md5(b"".join(path.read_bytes() for path in [*lists, *sorted(an4.rglob("*.wav"))])).hexdigest()
    script.write_text(re.sub(r"(?<=content_md5=)\w+", checksum, script.read_text()))
    shell(*command)
    assert "Skipping" in shell(*command).stderr and len(server.requests) == 2
    assert files(work / "download" / "an4" / "etc") == files(an4 / "etc")
