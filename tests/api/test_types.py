"""What a type checker tells a user."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

MISTAKES = Path(__file__).with_name("typed") / "mistakes.py"


@pytest.mark.slow
def test_mypy_finds_each_mistake_and_nothing_else():
    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", MISTAKES], capture_output=True, text=True)
    marked = {number for number, line in enumerate(MISTAKES.read_text().splitlines(), 1) if line.endswith("# wrong")}
    assert {int(each) for each in re.findall(r"mistakes\.py:(\d+): error", done.stdout)} == marked, done.stdout
