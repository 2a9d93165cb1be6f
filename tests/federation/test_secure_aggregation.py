import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from corneafed.federation import secure_aggregation


def make_keys(sites):
    pinned = [X25519PrivateKey.generate() for _ in range(sites)]
    public = {str(n): key.public_key().public_bytes_raw() for n, key in enumerate(pinned)}
    return [
        secure_aggregation.MaskKeys(key, {name: k for name, k in public.items() if name != str(n)})
        for n, key in enumerate(pinned)
    ]


def masked(values, context=b"request", keys=None):
    keys = keys or make_keys(len(values))
    run_keys = {str(n): key.public for n, key in enumerate(keys)}
    shares = [secure_aggregation.encode(row, sites=len(values)) for row in values]
    for key, share in zip(keys, shares, strict=True):
        key.mask(share, run_keys=run_keys, context=context)
    return np.array(shares)


def test_the_pinned_keys_alone_do_not_give_the_masks():
    keys, zeros = make_keys(3), np.zeros((3, 50))
    later = [secure_aggregation.MaskKeys(key._pinned, key.peers) for key in keys]
    assert not np.any(masked(zeros, keys=keys) == masked(zeros, keys=later))


def test_a_run_key_without_the_pinned_key_does_not_cancel_a_mask():
    (site, peer), zeros = make_keys(2), np.zeros((2, 50))
    stranger = secure_aggregation.MaskKeys(X25519PrivateKey.generate(), peer.peers)
    assert not masked(zeros, keys=[site, peer]).sum(axis=0).any()
    assert masked(zeros, keys=[site, stranger]).sum(axis=0).all()


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(0, 9)), elements=st.floats(-1e5, 1e5))
)
def test_masks_cancel(values):
    total = secure_aggregation.decode(masked(values).sum(axis=0))
    np.testing.assert_allclose(total, values.sum(axis=0), rtol=0, atol=2e-9)


def test_a_share_or_a_partial_sum_of_zeros_looks_like_coin_flips_throughout():
    shares = masked(np.zeros((3, 150_000)))
    for words in (shares[0], shares[0] + shares[1]):
        assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.002)
        assert len(np.unique(words)) == len(words)


def test_another_request_gets_another_mask():
    keys, zeros = make_keys(3), np.zeros((3, 50))
    assert np.array_equal(masked(zeros, b"one", keys), masked(zeros, b"one", keys))
    assert not np.any(masked(zeros, b"one", keys) == masked(zeros, b"two", keys))


@given(st.integers(1, 50), st.floats(0, 2**32), st.sampled_from([-1, 1]))
def test_a_total_is_right_or_refused(sites, size, sign):
    try:
        words = secure_aggregation.encode(np.array([sign * size]), sites=sites)
    except OverflowError:
        assert size * sites > 2**31 * 0.999
    else:
        total = secure_aggregation.decode(words * np.uint64(sites))
        assert total[0] == pytest.approx(sign * size * sites, abs=1e-7)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused(value):
    with pytest.raises(FloatingPointError):
        secure_aggregation.encode(np.array([1.0, value]), sites=3)


def test_wide_values_keep_their_precision_at_both_ends():
    values = np.array([[1e15, 1e-9, -3.25]] * 3)
    shares = masked([secure_aggregation.widen(row).ravel() for row in values])
    total = secure_aggregation.narrow(secure_aggregation.decode(shares.sum(axis=0)).reshape(2, -1))
    np.testing.assert_allclose(total, values.sum(axis=0), rtol=1e-5)
