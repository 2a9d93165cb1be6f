from corneafed.common.cache import Cache


def test_a_batch_reads_its_own_writes_and_saves_them_at_its_end(tmp_path):
    cache = Cache(tmp_path / "features.sqlite")
    cache.put("method", {"a": b"old", "b": b"kept"})
    with cache.batch() as batch:
        batch.put("method", {"a": b"new", "c": b""})
        batch.put("other", {"a": b"apart"})
        assert batch.get("method", iter("abcd")) == {"a": b"new", "b": b"kept", "c": b""}
        assert batch.digests("method") == {"a", "b", "c"}
        assert cache.get("method", "ac") == {"a": b"old"}
    assert cache.get("method", "abcd") == {"a": b"new", "b": b"kept", "c": b""}
    assert cache.get("other", "a") == {"a": b"apart"}
