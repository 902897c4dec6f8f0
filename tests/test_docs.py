"""The docs are true: their commands print what they show, and the command reference is the commands' own help.

`REWRITE=1 pytest tests/test_docs.py` writes docs/commands.md afresh.
"""

import doctest
import os
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import typer

import posterity as po
from posterity.cli.app import COMMANDS, build

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def forget_families(known):
    for kind in po.REGISTRY.keys() - known:
        del po.REGISTRY[kind]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search(r"```console|>>> ", p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_print_what_the_page_shows(page, cli, tmp_path, monkeypatch, request):
    request.addfinalizer(partial(forget_families, set(po.REGISTRY)))
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.delenv("POSTERITY_DB")
    names, ran = {}, 0
    for kind, block in re.findall(r"^```(console|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if kind == "python":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            result = doctest.DocTestRunner(optionflags=LOOSELY).run(test, clear_globs=False)
            assert not result.failed
            names, ran = test.globs, ran + result.attempted
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", ""), re.M):
            assert line.startswith("posterity "), line
            done = cli.raw(line.removeprefix("posterity "))
            printed = done.err + done.out
            if shown:
                assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), f"{line}\n{printed}"
            else:
                assert done.status == 0, f"{line}\n{printed}"
            ran += 1
    assert ran


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text("utf-8")] == []


def reference():
    from posterity.options.summary import SummaryOptions
    from posterity.options.view import View

    commands = typer.main.get_command(build(lambda name: True)).commands
    shared = {"VIEW": View.__annotations__, "ASKING": SummaryOptions.__annotations__}

    def table(parameters):
        rows = []
        for p in parameters:
            name = p.metavar if p.param_type_name == "argument" else f"{p.opts[0]} {p.metavar or ''}".strip()
            rows.append("| `{}` | {} |".format(*(text.replace("|", "\\|") for text in (name, p.help))))
        return ["| | |", "|---|---|", *rows, ""] if rows else []

    lines = [
        "# Commands",
        "",
        "This page is made from the commands' own help. Each command takes `--db STORE` (else `POSTERITY_DB`, else",
        "`./posterity.db`) and `--format table|json|jsonl|csv`. Results go to standard output, and messages to",
        "standard error. The exit status is 1 for a refusal, and 2 for wrong usage.",
        "",
    ]
    for title, names in shared.items():
        lines += [f"## {title} options", "", *table([p for p in commands["show"].params if p.name in names])]
    for name, command in commands.items():
        own = [p for p in command.params if p.name not in ("db", "format")]
        takes = [title for title, names in shared.items() if {p.name for p in own} >= names.keys()]
        own = [p for p in own if not any(p.name in shared[title] for title in takes)]
        also = f" Takes the {' and '.join(takes)} options." if takes else ""
        examples = [f"posterity {name} {each}".rstrip() for each in COMMANDS[name].examples]
        lines += [f"## {name}", "", command.help + also, "", "```sh", *examples, "```", "", *table(own)]
    return "\n".join(lines)


def test_the_command_reference_is_current():
    page = ROOT / "docs" / "commands.md"
    if os.environ.get("REWRITE"):
        page.write_text(reference(), "utf-8")
    assert page.read_text("utf-8") == reference()
