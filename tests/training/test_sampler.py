import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechconf.training.data.sampler import Sampler

lengths = st.lists(st.integers(160, 600_000), min_size=1, max_size=200).map(np.array)


@given(lengths, st.integers(1000, 5_000_000), st.integers(0, 3))
def test_an_epoch_holds_each_utterance_once_within_the_cap(samples, cap, epoch):
    sampler = Sampler(samples, cap, seed=0)
    batches = [sampler.batch(epoch * sampler.steps_per_epoch + step) for step in range(sampler.steps_per_epoch)]
    assert sorted(np.concatenate([rows.indices for rows in batches])) == list(range(len(samples)))
    for rows in batches:
        assert samples[rows.indices].max() <= rows.width
        assert len(rows.indices) == 1 or len(rows.indices) * rows.width <= cap


@given(lengths, st.integers(1, 4), st.integers(1000, 2_000_000))
def test_no_pass_is_heavier_than_those_that_are_tried_first(samples, ranks, cap):
    sampler = Sampler(samples, 5_000_000, seed=0)
    batches = map(sampler.batch, range(sampler.steps_per_epoch))
    every = [part for rows in batches for rank in range(ranks) for part in rows.share(rank, ranks, cap)]
    tried = [rows.share(0, ranks, cap)[0] for rows in sampler.heaviest(ranks, cap)]
    for power in (1, 2):
        assert len({max(len(part.indices) * part.width**power for part in parts) for parts in (every, tried)}) == 1


@given(lengths, st.integers(1, 9), st.integers(1000, 2_000_000))
def test_ranks_share_a_batch_in_equal_numbers_of_passes(samples, ranks, cap):
    rows = Sampler(samples, 5_000_000, seed=0).batch(0)
    shares = [rows.share(rank, ranks, cap) for rank in range(ranks)]
    parts = [part for share in shares for part in share]
    assert len({len(share) for share in shares}) == 1
    assert sorted(np.concatenate([part.indices for part in parts])) == sorted(rows.indices)
    assert all(len(part.indices) <= max(1, cap // rows.width) for part in parts)


def test_batches_have_little_padding_and_change_with_the_epoch_and_the_seed():
    samples = np.random.default_rng(0).integers(16_000, 400_000, 5000)
    sampler = Sampler(samples, 3_000_000, seed=0)
    steps = sampler.steps_per_epoch
    first, second = ({frozenset(sampler.batch(e * steps + step).indices) for step in range(steps)} for e in (0, 1))
    assert sum(len(rows.indices) * rows.width for rows in map(sampler.batch, range(steps))) < 1.08 * samples.sum()
    assert len(first & second) < 0.05 * steps
    assert Sampler(samples, 3_000_000, seed=0).batch(7).indices.tolist() == sampler.batch(7).indices.tolist()
    assert Sampler(samples, 3_000_000, seed=1).batch(7).indices.tolist() != sampler.batch(7).indices.tolist()
