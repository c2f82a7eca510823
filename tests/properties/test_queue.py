"""The queue's invariants, under any sequence of adds, takes and finishes."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from windvane._control.queue import Queue


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.queue = Queue()
        self.owed = {}  # keys added since they last began to run, and whether any of those adds was urgent
        self.running = set()
        self.passed_over = {True: 0, False: 0}

    @rule(key=st.integers(0, 7), urgent=st.booleans())
    def add(self, key, urgent):
        self.queue.add(key, "test", urgent=urgent)
        self.owed[key] = self.owed.get(key, False) or urgent

    @precondition(lambda self: len(self.queue))
    @rule()
    def take(self):
        lanes = {urgent for key, urgent in self.owed.items() if key not in self.running}
        key, _ = self.queue.take()
        assert key not in self.running
        self.running.add(key)
        lane = self.owed.pop(key)
        self.passed_over[lane] = 0
        self.passed_over[not lane] = self.passed_over[not lane] + 1 if (not lane) in lanes else 0

    @precondition(lambda self: self.running)
    @rule(data=st.data())
    def finish(self, data):
        key = data.draw(st.sampled_from(sorted(self.running)))
        self.running.remove(key)
        self.queue.done(key)

    @invariant()
    def each_owed_key_waits_exactly_once(self):
        assert len(self.queue) == len(self.owed.keys() - self.running)
        assert {key for key in range(8) if key in self.queue} == self.owed.keys() - self.running

    @invariant()
    def changes_go_first_and_the_backlog_does_not_starve(self):
        assert self.passed_over[True] <= 1
        assert self.passed_over[False] <= 3


TestQueue = Machine.TestCase
TestQueue.settings = settings(derandomize=True, deadline=None, max_examples=60, stateful_step_count=80)
