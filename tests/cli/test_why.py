"""How `windvane why` lays out a key's history."""

from windvane._cli.why import render


def test_retries_that_are_alike_are_printed_once_and_the_run_that_began_them_is_kept():
    def run(age, cause, error="no ledger"):
        rest = {"duration": 0.001, "outcome": "error", "reads": [], "writes": [], "skipped": []}
        return {"age": age, "causes": [cause], "error": error, **rest}

    runs = [run(1, "retry"), run(2, "retry"), run(3, "retry"), run(4, "retry", "no cap"), run(5, "added", "no cap")]
    match = {"key": "a/b", "controller": "grant", "state": "failing", "failures": 5, "next_run_in": None}
    assert list(render({"waiting": {}, "matches": [{**match, "waits_for": [], "runs": runs}]})) == [
        "a/b in grant: failing, 5 failed in a row",
        "  1.0s ago, for 1ms: error",
        "    error    no ledger",
        "    because  retry",
        "  and 2 more like it, from 3.0s ago",
        "  4.0s ago, for 1ms: error",
        "    error    no cap",
        "    because  retry",
        "  5.0s ago, for 1ms: error",
        "    error    no cap",
        "    because  added",
    ]
