"""Group the images that must never lie on both sides of a split."""

from collections import Counter
from collections.abc import Sequence

lazy from scipy.cluster.hierarchy import DisjointSet

_MIN_PLACEHOLDER_COUNT = 4
_MIN_PLACEHOLDER_FRACTION = 0.9


def remove_placeholder_id(ids: Sequence[str]) -> Sequence[str]:
    """Blank an id that nearly all images share, as an anonymiser writes one on every file."""
    counts = Counter(filter(None, ids))
    min_count = max(_MIN_PLACEHOLDER_COUNT, _MIN_PLACEHOLDER_FRACTION * counts.total())
    for placeholder, count in counts.most_common(1):
        if count >= min_count and count > len(ids) / 2:
            return ["" if identifier == placeholder else identifier for identifier in ids]
    return ids


def merge_groups(groups: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Merge the groups of images that share a non-empty id, under the smallest group name."""
    first_groups: dict[str, str] = {}
    links = [
        (group, first_group)
        for group, identifier in zip(groups, ids, strict=True)
        if identifier and (first_group := first_groups.setdefault(identifier, group)) != group
    ]
    if not links:  # SciPy is slow to import, and many collections name no patients.
        return list(groups)
    components = DisjointSet(group for link in links for group in link)
    for link in links:
        components.merge(*link)
    merged_names: dict[str, str] = {}
    for members in components.subsets():
        merged_names |= dict.fromkeys(members, min(members))
    return [merged_names.get(group, group) for group in groups]
