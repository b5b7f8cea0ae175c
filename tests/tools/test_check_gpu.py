import time

from tools import check_gpu


def test_steps_go_on_past_a_failure_and_a_timeout_and_leave_their_output(tmp_path):
    steps = {
        "bad": ("print('so far'); 1 / 0", 60),
        "slow": ("import time; time.sleep(60)", 0.2),
        "good": ("print('done')", 60),
    }
    passed = [
        check_gpu.run(name, ["-c", code], tmp_path, time.monotonic() + seconds)
        for name, (code, seconds) in steps.items()
    ]
    assert passed == [False, False, True]
    summary = [line.partition(",")[0] for line in (tmp_path / "summary.txt").read_text().splitlines()]
    assert summary == ["bad: failed", "slow: out of time", "good: passed"]
    assert (tmp_path / "bad.txt").read_text().startswith("so far\nTraceback")


def test_nothing_is_compiled_before_the_defaults_have_their_figures(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(check_gpu, "run", lambda name, command, _, end: steps.append((name, command, end)) or True)
    assert check_gpu.main([str(tmp_path), "--tiny"]) == 0
    (*_, defaults, fast), commands, ends = zip(*steps, strict=True)
    assert (defaults, fast) == ("defaults", "fast-paths") and ends[-3] < ends[-2] < ends[-1]
    assert {"speechconf", "transformers", "--tiny"} <= set(commands[-2])
    assert {"speechconf-fast", "transformers-compiled"} <= set(commands[-1]) - set(commands[-2])
