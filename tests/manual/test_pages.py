"""What every page of the manual must have. None of this needs a server."""

import re
from textwrap import dedent

import pytest

import windvane as wv
from tests.support.manual import BLOCK, DOCS, ROOT, Example, examples, opening
from windvane import pki, testing

# The API reference is generated, and the architecture is for contributors.
EXEMPT = {"api.md", "architecture.md"}
FILES = sorted(str(each.relative_to(DOCS)) for each in (*DOCS.glob("*.md"), *DOCS.glob("operators/*.md")))
PAGES = [each for each in FILES if each not in EXEMPT]
README = (ROOT / "README.md").read_text()
PARTS = {
    page: part
    for part, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", README, re.MULTILINE)
    for page in re.findall(r"\]\(docs/([\w/-]+\.md)\)", text)
}


@pytest.fixture(scope="module")
def tested():
    sources = (each.read_text() for each in (ROOT / "tests").rglob("test_*.py"))
    return {page for source in sources for page in re.findall(r'\bopening\("(.+?)"\)', source)}


def is_quoted(example, text):
    """Whether it is part of an example that the text links to. tests/rehearsal runs every one of those."""
    files = re.findall(r"\]\((?:\.\./)*(examples/\w+\.py)\)", text)
    return example.language == "python" and any(dedent(example.text) in (ROOT / each).read_text() for each in files)


def test_each_page_is_in_one_of_four_parts():
    assert sorted(PARTS) == FILES
    assert set(PARTS.values()) == {"Tutorial", "How-to guides", "Concepts", "Reference"}


@pytest.mark.parametrize("page", PAGES)
def test_a_page_opens_with_a_question_its_part_and_an_example_that_is_run(page, tested):
    start = (DOCS / page).read_text().partition("\n## ")[0]
    title, part, _ = start.split("\n\n", 2)
    assert re.fullmatch(r"# .+\?", title)
    assert part.startswith(f"[{PARTS[page]}](")
    if page == "performance.md":  # it opens with the benchmark's results, which tests/benchmarks covers
        return
    assert BLOCK.search(start), "there is no example before the first heading"
    assert page in tested or is_quoted(opening(page), start), "no test runs its first example"


def test_the_readme_shows_only_what_is_run():
    found = [Example(*each) for each in BLOCK.findall(README)]
    (session,) = (each for each in found if each.language == "console")
    parts = re.split(r"^(?=\$ )", session.text, flags=re.MULTILINE)[1:]
    for part, page in zip(parts, ("debugging.md", "diff.md", "explore.md"), strict=True):
        shown, whole = Example("console", part), examples(page)[0]
        assert shown.commands == whole.commands
        assert shown.shows(whole.text.partition("\n")[2])
    assert [is_quoted(each, README) for each in found if each.language == "python"] == [True]


@pytest.mark.parametrize("page", FILES)
def test_each_name_that_a_page_uses_exists(page):
    owners = {"wv": wv, "mgr": wv.Manager, "pki": pki, "testing": testing, "Timeouts": wv.Timeouts}
    used = set(re.findall(rf"(?<![\w/.-])({'|'.join(owners)})\.(?!md\b|py\b)(\w+)", (DOCS / page).read_text()))
    assert [f"{owner}.{name}" for owner, name in sorted(used) if not hasattr(owners[owner], name)] == []


def test_the_guide_to_shipping_lists_each_image():
    stages = re.findall(r"^FROM \S+ AS (?!source|base|build)(\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert set(re.findall(r"`--target (\S+)`", (DOCS / "deploying.md").read_text())) == set(stages)
