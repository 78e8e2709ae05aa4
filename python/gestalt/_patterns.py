"""Finding dotted names by shell patterns, without trying each pattern on every name."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase


class Names:
    """An index of the names by each word that stands between their dots."""

    def __init__(self, names: Iterable[str]) -> None:
        self._all = list(names)
        self._with_word = defaultdict(list)
        for name in self._all:
            for word in set(name.split(".")):
                self._with_word[word].append(name)

    def matching(self, pattern: str) -> list[str]:
        """A word of the pattern that has no wildcard is a word of every name that matches."""
        start, bracket, _ = pattern.partition("[")  # a dot may lie between brackets
        words = [word for word in (start + bracket).split(".") if not set(word) & set("*?[")]
        fewest = min((self._with_word[word] for word in words), key=len, default=self._all)
        return [name for name in fewest if fnmatchcase(name, pattern)]
