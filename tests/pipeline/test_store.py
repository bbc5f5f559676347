from concurrent.futures import ThreadPoolExecutor, wait

from pulsecheck_core.pipeline.store import LruCache


def test_value_in_progress_is_not_evicted_by_the_value_that_it_needs():
    cache, computed = LruCache(1), []

    def compute_profile():
        computed.append("profile")
        tape = cache.get_or_compute("tape", lambda: computed.append("tape") or 20)
        waiters.append(pool.submit(cache.get_or_compute, "profile", lambda: computed.append("again")))
        assert not wait(waiters, timeout=0.1).done
        return tape + 1

    waiters = []
    with ThreadPoolExecutor(1) as pool:
        assert cache.get_or_compute("profile", compute_profile) == 21
    assert (waiters[0].result(), computed) == (21, ["profile", "tape"])
    assert cache.get_or_compute("tape", lambda: "evicted") == "evicted"
