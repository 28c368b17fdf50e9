"""What `aram eval` and `aram calibrate` share: their flags, progress and tables."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from aram_integrations.cli.flags import add_options, read_options
from aram_integrations.cli.progress import delay_loading_bars, progress_bar
from aram_integrations.cli.terminal import notify
from aram_integrations.engine import Engine
from aram_integrations.evaluation.scoring import METRICS
from aram_integrations.explain.text import one_line
from aram_integrations.options import DecodingOptions, ModelOptions, OptionGroup

_FAILURES_SHOWN = 20
_NOT_FLAGS = ("guidance", "trace", "explain", "cite", "compare", "fallback", "n")
SCORE_HEADER = ("Guidance", "EM", "F1", "Contains")


def add_flags(parser: argparse.ArgumentParser, methods: str, *groups: type[OptionGroup]) -> None:
    """Add the files, the list of methods with its default, and the options of `groups`."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="JSON Lines, JSON, CSV, Excel or Parquet."
    )
    parser.add_argument(
        "--guidance",
        action="append",
        metavar="METHODS",
        help=f"Methods, with commas between. A setting may have several values. Default: {methods}",
    )
    parser.add_argument("--json", action="store_true", help="Print the results as JSON.")
    add_options(parser, *groups, ModelOptions, DecodingOptions, skip=_NOT_FLAGS)
    parser.set_defaults(default_guidance=methods)


def measure(
    function: Callable[..., dict[str, Any]], args: argparse.Namespace, *groups: type[OptionGroup]
) -> dict[str, Any]:
    """Call `evaluate` or `calibrate` with the flags' values, and show its progress."""
    engine = Engine(**read_options(args, ModelOptions, DecodingOptions))
    methods = args.guidance or args.default_guidance
    options = read_options(args, *groups)
    if options.get("chroma"):
        delay_loading_bars()
    # Ray repeats what its workers print, and stdout is for the results alone.
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        return function(engine, args.files, methods, progress=progress, **options)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is text and whose others are figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.print(Text(one_line(title), style="bold"), table, "", sep="")


def estimates(name: str, figures: Mapping[str, Any], sign: str = "") -> list[str]:
    """Return a row of each score with its interval: `31.5 [27.0, 36.0]`."""
    cells = ((figures[metric], *figures[f"{metric}_interval"]) for metric in METRICS)
    return [name, *(f"{mean:{sign}.1f} [{low:.1f}, {high:.1f}]" for mean, low, high in cells)]


def show_declining(title: str, rates: Mapping[str, Mapping[str, Any]]) -> None:
    """Print, for each name in `rates`, how often each kind of answer was declined."""
    kinds = ("unanswerable", "wrong", "right")
    rows = (
        [name, *("{declined:.1f} of {n}".format(**own[k]) if k in own else "" for k in kinds)]
        for name, own in rates.items()
    )
    show_table(title, ["Guidance", "Unanswerable rows", "Wrong answers", "Right answers"], rows)


def report_failures(failures: Iterable[tuple[str, str]]) -> int:
    """Name the failed rows, given as `(place, error)`, and return the exit status."""
    distinct = list(dict.fromkeys(failures))
    for place, error in distinct[:_FAILURES_SHOWN]:
        notify(f"aram: failed, and counted as wrong: {place}: {error}")
    if len(distinct) > _FAILURES_SHOWN:
        notify(f"aram: {len(distinct) - _FAILURES_SHOWN} more failed. --json lists them all.")
    return 1 if distinct else 0
