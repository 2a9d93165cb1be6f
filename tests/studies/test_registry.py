from collections import Counter

from corneafed.studies.registry import registry


def test_no_two_classes_share_a_kind():
    """Deserialising would silently build one class in place of the other."""
    kinds = Counter(each.kind for each in registry())
    assert [kind for kind, count in kinds.items() if count > 1] == []
