import pytest

from speechconf.system import ranks


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("5000 100000", 1), ("max 100000", 64), (None, 64)])
def test_a_container_s_quota_bounds_the_cores(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(ranks, "_CPU_QUOTA", path := tmp_path / "cpu.max")
    if quota:
        path.write_text(quota + "\n")
    assert ranks.usable_cores() == cores
