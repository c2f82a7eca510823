"""Splits a command line into flags and their text, in the syntax of Go's `flag` package or of pflag.

argparse cannot do this: it takes abbreviations, and has no `--switch=false`.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from windvane._base.errors import Error
from windvane._flags.option import Option, dashed
from windvane._flags.values import printable, quote


def scan(argv: Sequence[str], known: Mapping[str, Option], dialect: str) -> Iterator[tuple[str, str]]:
    """Yields each flag's name and text. Raises `Error` on reaching a word that is not a known flag."""
    words = deque(argv)
    previous = ""
    while words:
        word = words.popleft()
        if word == "--" and not words:
            return
        if word in ("-", "--") or not word.startswith("-"):
            raise _stray(words[0] if word == "--" else word, previous, known)
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        if dialect == "pflag" and not word.startswith("--") and len(name) > 1:
            if name in known:
                raise Error(f"unknown flag -{name}: did you mean --{name}?")
            if name[0] in known and known[name[0]].switch:  # -ab is -a -b
                if name[1] not in known:
                    raise _unknown(word, name, known)
                words.appendleft(f"-{word[2:]}")
                name, equals = name[0], ""
            elif name[0] in known:  # -v2 is -v 2
                name, equals, text = name[0], "=", word[2:]
        if name not in known:
            raise _unknown(word, name, known)
        if not equals:
            if not known[name].switch and not words:
                raise Error(f"{dashed(name)} needs a value")
            text = "true" if known[name].switch else words.popleft()
        previous = name
        yield name, text


def _unknown(word: str, name: str, known: Mapping[str, Option]) -> Error:
    from difflib import get_close_matches

    close = get_close_matches(name[:100], known, n=1, cutoff=0.7)
    hint = f"did you mean {dashed(close[0])}?" if close else "--help lists the flags"
    # Its value is left out: a misspelt flag may carry a secret.
    return Error(f"unknown flag {printable(word.partition('=')[0])}: {hint}")


def _stray(word: str, previous: str, known: Mapping[str, Option]) -> Error:
    if previous and known[previous].flag.secret:
        return Error(f"unexpected argument after {dashed(previous)}")
    if previous and known[previous].switch:
        return Error(f"unexpected argument {quote(word)}: a switch takes its value as in {dashed(previous)}=false")
    return Error(f"unexpected argument {quote(word)}: --help lists the flags")
