from threading import Event

from speechconf.system.prefetch import prefetch


def test_giving_up_neither_waits_for_running_jobs_nor_starts_others():
    release, running, finished = Event(), Event(), []

    def work(job):
        running.set()
        release.wait(10)
        finished.append(job)

    futures = prefetch(work, range(9), threads=1)
    first = next(futures)
    running.wait(10)
    futures.close()
    assert finished == []
    release.set()
    first.result()
    assert finished == [0]
