"""The manual stays true to the source and to itself."""

import re
import shlex
import shutil
from collections import Counter

import pytest

from harness import lakeside
from harness.cache import REPOSITORY

DOCS = REPOSITORY / "docs"
INDEX = DOCS / "README.md"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]


def name(file):
    return str(file.relative_to(REPOSITORY))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The ids that GitHub gives the headings. It numbers those that repeat."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}


def resolves(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def test_the_errors_page_lists_exactly_the_reasons():
    reasons = re.findall(r"(?m)^ +([A-Z][A-Z0-9_]*),", (REPOSITORY / "src/error/reason.rs").read_text())
    tables = re.findall(r"(?m)^\| Reason \|.*\n.*\n((?:\|.*\n)+)", (DOCS / "reference/errors.md").read_text())
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for table in tables for line in table.splitlines()]
    assert reasons
    assert sorted(row[0] for row in rows) == sorted(reasons)
    assert [row for row in rows if len(row) != 4 or not all(row)] == [], "each needs a code, a cause and a remedy"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_resolves(page):
    assert [f"{file}#{anchor}" for file, anchor in links(page) if not resolves(file, anchor)] == []


def test_every_page_is_in_the_index():
    assert set(DOCS.rglob("*.md")) - {file for file, _ in links(INDEX)} == {INDEX}


def test_every_page_that_another_file_names_exists():
    folders = ["src", "proto", "deploy", "benches", "fuzz", "clients/flink/src", "clients/python", ".ci"]
    files = [file for folder in folders for file in (REPOSITORY / folder).rglob("*") if file.is_file()]
    named = [
        (name(file), path, anchor)
        for file in files
        if file.suffix != ".pyc"
        for path, anchor in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_text(errors="replace"))
    ]
    assert named
    assert [(file, path, anchor) for file, path, anchor in named if not resolves(REPOSITORY / path, anchor)] == []


def test_the_readme_shows_what_its_dry_run_prints(tmp_path):
    [(command, shown)] = re.findall(r"(?s)```console\n\$ lakeside (.*?)\n(.*?)```", PAGES[0].read_text())
    samples = "tests/fixtures/warehouse"
    copy = shutil.copytree(REPOSITORY / samples, tmp_path / "lake")
    outcome = lakeside.run(*(copy if word == samples else word for word in shlex.split(command)))
    assert outcome.status == 0, outcome.stderr
    # `...` stands for lines that are left out, such as the cut-off, which moves with the clock.
    pattern = "".join(r"(?:.*\n)+" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
    assert re.fullmatch(pattern, outcome.stdout), outcome.stdout
