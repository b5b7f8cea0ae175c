from pathlib import Path, PureWindowsPath

import pytest

from speechconf.audio import find_recordings, folders
from speechconf.errors import AudioError


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["a/x.wav", "a/deep/Y.MP4", "a/._x.wav", "a/.cache/z.wav", "a/x.txt", "b/x.wav", "c/x.txt"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def found(*arguments):
    return [(str(r.path), str(r.relative)) for r in find_recordings([Path(name) for name in arguments])]


def test_one_folder_mirrors_its_inside():
    assert found("a") == [("a/deep/Y.MP4", "deep/Y.MP4"), ("a/x.wav", "x.wav")]


def test_files_are_kept_as_given():
    assert found("a/x.txt", "a/gone.wav") == [("a/x.txt", "x.txt"), ("a/gone.wav", "gone.wav")]
    assert found() == []


def test_equal_names_stay_distinct(tmp_path):
    assert [relative for _, relative in found("b/x.wav", tmp_path / "a/x.wav")] == ["b/x.wav", "a/x.wav"]
    assert [relative for _, relative in found("a", "b")] == ["a/deep/Y.MP4", "a/x.wav", "b/x.wav"]


def test_windows_drives_become_folders_where_no_folder_is_common(monkeypatch):
    monkeypatch.setattr(folders, "_absolute", lambda path: PureWindowsPath(str(path)))
    names = [relative for _, relative in found(r"C:\calls\x.wav", r"D:\calls\x.wav", r"\\nas\audio\x.wav")]
    assert names == ["C/calls/x.wav", "D/calls/x.wav", "nas/audio/x.wav"]
    assert [relative for _, relative in found(r"C:\calls\x.wav", r"c:\Calls\a\y.wav")] == ["x.wav", "a/y.wav"]


def test_relative_paths_never_lead_upwards(monkeypatch):
    monkeypatch.chdir("b")
    assert found("../a/x.wav", ".") == [("../a/x.wav", "a/x.wav"), ("x.wav", "b/x.wav")]


def test_links_are_followed_but_not_in_circles(tmp_path):
    Path("c/linked").symlink_to(tmp_path / "b")
    Path("c/again").symlink_to(tmp_path / "c")
    assert found("c") == [("c/linked/x.wav", "linked/x.wav")]


def test_a_folder_is_searched_once_under_its_own_name():
    for link, target in {"a/alias": "deep", "a/deep/back": "..", "a/up": "..", "a/itself": "itself"}.items():
        Path(link).symlink_to(target)
    assert found("a") == [("a/deep/Y.MP4", "deep/Y.MP4"), ("a/x.wav", "x.wav")]


def test_a_folder_without_audio_is_an_error():
    with pytest.raises(AudioError, match="c holds no file with an audio or video extension"):
        found("a", "c")
