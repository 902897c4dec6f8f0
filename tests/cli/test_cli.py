"""The command line's own behaviour: formats, refusals, safe text and start-up."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
import typer

import posterity as po
from posterity.cli.app import COMMANDS, build

READS = ["show c", "history c", "replay c", "log c", "list", "verify", "export c"]


@pytest.fixture
def coin(cli):
    cli("new c --model bernoulli")
    cli("observe c H T H --key =a --time 2026-03-01 --note first")
    cli("observe c 1 --key b --time 2026-03-02T10:30:00.25")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_examples_that_parse(cli, name):
    text = cli.text(f"{name} --help")
    assert f"posterity {name}" in text.split("Examples:")[1]
    command = typer.main.get_command(build(lambda _: True)).commands[name]
    assert all(parameter.help for parameter in command.params)
    for example in COMMANDS[name].examples:
        command.make_context(name, shlex.split(example))


def test_each_command_is_a_python_verb():
    others = {"serve"}  # posterity.web
    assert {n for n in COMMANDS if not any(hasattr(home, n) for home in (po.Store, po.Stream, po))} <= others


@pytest.mark.parametrize("line", READS)
def test_formats_agree(cli, coin, line):
    entries = cli(line)
    assert [json.loads(each) for each in cli.text(f"{line} --format jsonl").splitlines()] == entries
    rows = list(csv.DictReader(io.StringIO(cli.text(f"{line} --format csv"))))
    assert len(rows) == len(entries) > 0
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert max(map(len, cli.text(line).splitlines())) <= 80


def test_a_long_result_has_the_same_json(cli, store):
    stream = store.stream("n", "normal")
    stream.feed(np.random.default_rng(0).normal(size=2500))
    assert cli("history n") == stream.trajectory().to_json()
    assert cli("history n --at 0") == cli("export n --at 0") == []


@pytest.mark.parametrize("line", [*READS, "backup copy.db", "drop c --yes", "retract c --commit 1", "merge other.db"])
def test_reading_never_creates_a_store(cli, tmp_path, line):
    assert "no store" in cli.refused(line)
    assert list(tmp_path.iterdir()) == []


def test_wrong_usage_is_status_two(cli, coin):
    lines = ["show", "show c --at soon", "observe c 1 --trails 2", "dance", "show c --format xml"]
    assert {cli.raw(line).status for line in lines} == {2}


def test_negative_numbers_are_values(cli):
    cli("new m --model normal")
    assert cli("observe m -1.5 -1e1 --key -x -.5")[0]["parameters"]["mu"] == -4


def test_users_text_cannot_drive_a_terminal(cli):
    odd = "\x1b[31m[red]\u202e\x9b"
    cli(f"new '{odd}' --model bernoulli")
    lines = [f"observe '{odd}' 1 --key '{odd}' --note '{odd}'", f"tag '{odd}' '{odd}'", "list", "verify", "show x"]
    for line in lines + [f"{verb} '{odd}'" for verb in ("show", "history", "log", "export", "replay")]:
        printed = "".join(cli.raw(line)[1:])
        assert "[red]" in printed
        assert not {"\x1b", "\u202e", "\x9b"} & set(printed)


@pytest.mark.parametrize(("answer", "left"), [("", 1), ("n\n", 1), ("y\n", 0)])
def test_drop_asks_first(cli, coin, monkeypatch, answer, left):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    assert cli.raw("drop c").status == left
    assert len(cli("list")) == left


def test_an_export_never_overwrites_a_store(cli, coin):
    cli("backup store.csv")
    assert "not overwritten" in cli.refused("export c --output store.csv")


def test_a_closed_pipe_is_no_traceback(cli, store):
    store.stream("c", "bernoulli").feed(np.ones(50_000))
    with subprocess.Popen(
        [sys.executable, "-m", "posterity", "export", "c", "--format", "csv"], stdout=-1, stderr=-1
    ) as run:
        assert run.stdout.readline().startswith(b'"number"')
        run.stdout.close()
        assert run.stderr.read() == b""


@pytest.mark.parametrize(
    ("line", "heavy"),
    [("--help", {"numpy", "pydantic", "rich"}), ("observe c 1", {"pyarrow", "scipy.stats", "alembic"})],
)
def test_start_up_loads_only_what_it_needs(cli, coin, line, heavy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "posterity", *line.split()], capture_output=True, text=True
    )
    loaded = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded, loaded & heavy) == (0, True, set())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_long_work_shows_a_bar_on_a_terminal():
    script = """if True:
        import time
        from posterity.core import progress
        from posterity.cli.output import progress_bar
        with progress_bar():
            time.sleep(0.6)
            progress.advance("[big].csv", 0.5)
            time.sleep(0.3)
    """
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True, env={**os.environ, "TERM": "xterm"})
    drawn = os.read(screen, 1 << 16)
    assert b"[big].csv" in drawn and b"50%" in drawn
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


def test_a_csv_export_with_rows_that_lack_keys_or_ids_feeds_back(cli):
    cli("new s --model bernoulli")
    cli("observe s 1 1 0")
    cli("observe s 1 --key a --id x")
    cli("export s --output s.csv")
    assert cli("feed t s.csv --model bernoulli --id id")["added"] == 4
    assert [(row["key"], row["id"]) for row in cli("export t")] == [(None, None)] * 3 + [("a", "x")]


def test_one_column_beside_its_row_numbers_needs_no_options(cli, tmp_path):
    (tmp_path / "a.csv").write_text('"","x"\n"1",3.5\n"2",4.5\n')
    cli("feed s a.csv --model normal")
    assert [row["value"] for row in cli("export s")] == [3.5, 4.5]


def test_a_key_called_total_is_refused_until_it_is_said_to_be_data(cli, tmp_path):
    (tmp_path / "a.csv").write_text("key,value\nEni,2\nShell,3\nTotal,4\nBP,6\n")
    assert "--keep-totals" in cli.refused("feed s a.csv --model normal")
    assert cli("feed s a.csv --model normal --keep-totals")["added"] == 4


@pytest.mark.parametrize(
    "line",
    [
        "backup postgresql://u:hunter2@127.0.0.1:1/db",
        "feed c redis://:hunter2@127.0.0.1:1",
        "list --db 'host=127.0.0.1 password=hunter2'",
    ],
)
def test_an_address_given_for_a_file_does_not_show_its_password(cli, coin, line):
    assert "hunter2" not in (said := cli.refused(line)) and "***" in said


def test_long_keys_stay_apart(cli):
    cli("new t --model bernoulli")
    for arm in "ABC":
        cli(f"observe t 1 0 --key checkout-page-variant-{arm}-mobile-returning")
    for line in ("show t", "rank t", "compare t", "compare t --every commit", "history t", "weights t", "predict t"):
        assert all(f"-{arm}-" in cli.text(line) for arm in "ABC"), line


def test_csv_cannot_drive_a_terminal(cli, store):
    store.stream("c", "bernoulli").observe(1, key="\x1b[31mred")
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-m", "posterity", "export", "c", "--format", "csv"], stdout=terminal, check=True)
    assert b"\\u001b[31mred" in os.read(screen, 1 << 16)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize(("line", "status"), [("list >/dev/full", 1), ("list >&-", 0), ("feed c - <&-", 0)])
def test_a_full_or_closed_stream_is_no_traceback(cli, coin, line, status):
    done = subprocess.run(["sh", "-c", f'"$0" -m posterity {line}', sys.executable], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)


@pytest.mark.parametrize(
    ("flags", "warning", "shown"),
    [
        ([], "The `size` parameter is deprecated.", False),
        (["-W", "default"], "The `size` parameter is deprecated.", True),
        ([], "The integral may be inaccurate.", True),
    ],
)
def test_a_library_s_deprecation_is_shown_only_to_those_who_ask(cli, coin, flags, warning, shown):
    script = f"""if True:
        import warnings
        from posterity import Store
        from posterity.cli import main
        listed = Store.list
        Store.list = lambda store: warnings.warn({warning!r}, UserWarning) or listed(store)
        main()
    """
    done = subprocess.run([sys.executable, *flags, "-c", script, "list"], capture_output=True, text=True, check=True)
    assert (warning in done.stderr) == shown


def test_a_first_row_of_totals_far_from_the_end_stores_nothing_from_a_file_and_is_told_of_on_a_pipe(cli, tmp_path):
    text = "site,value\n,200000\n" + "a,1\n" * 200_000
    (tmp_path / "a.csv").write_text(text)
    cli("new s --model poisson")
    assert "line 2" in cli.refused("feed s a.csv --commit-every 50000")
    assert cli("log s") == []
    done = subprocess.run(
        [sys.executable, "-m", "posterity", "feed", "s", "-"], input=text.encode(), capture_output=True
    )
    assert done.returncode == 1 and b"retract it" in done.stderr
    cli("retract s --number 1")
    assert {row["value"] for row in cli("export s")} == {1}
