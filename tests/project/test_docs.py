"""The manual's snippets run, and its links lead somewhere."""

import re

import pytest
from harness import ROOT
from manual import BLOCK, follow

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# test_tutorial.py follows these.
NEED_TORCH = ["README", "tutorial"]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```sh run" in page.read_text() and page.stem not in NEED_TORCH],
    ids=lambda page: page.stem,
)
def test_snippets_run(jobrun, page):
    follow(jobrun, page)


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_recipe_shows_the_examples_cmake_project():
    assert (ROOT / "examples/native/CMakeLists.txt").read_text() in (ROOT / "docs/recipes.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path


def documented_flags(manual):
    """Those that are named in the first column of a table of settings, or that open a paragraph or a command's row."""
    flags = set(re.findall(r"^(?:\| `jobrun |`)--([a-z-]+)", manual, re.MULTILINE))
    for table in re.findall(r"^\| Setting \|.*\n((?:\|.*\n)+)", manual, re.MULTILINE):
        for row in table.splitlines():
            settings = re.findall(r"`([a-z_]+)`", row.split("|")[1])
            flags.update(setting.replace("_", "-") for setting in settings)
    return flags


def test_every_flag_is_in_the_manual(jobrun):
    flags = set(re.findall(r"^  (?:-., )?--([a-z-]+)", jobrun("--help").out, re.MULTILINE))
    assert {"ranks-per-node", "dir"} <= flags
    assert flags - documented_flags((ROOT / "docs/command-line.md").read_text()) == set()


@pytest.mark.parametrize(
    "flag, start",
    [
        ("id", "| `id` |"),
        ("dir", "| `dir` |"),
        ("env", "| `env` |"),
        ("max-restarts", "| `max_restarts` |"),
        ("sweep", "`--sweep "),
    ],
)
def test_a_flag_without_its_own_line_counts_as_undocumented(flag, start):
    lines = (ROOT / "docs/command-line.md").read_text().splitlines(keepends=True)
    rest = [line for line in lines if not line.startswith(start)]
    assert documented_flags("".join(lines)) - documented_flags("".join(rest)) == {flag}
