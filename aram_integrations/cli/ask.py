"""`aram ask`: answer a question."""

from __future__ import annotations

import argparse

from aram_integrations.cli.flags import add_options, read_options
from aram_integrations.cli.terminal import printable
from aram_integrations.engine import Engine
from aram_integrations.options import DecodingOptions, ModelOptions


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("question")
    add_options(parser, ModelOptions, DecodingOptions)


def run(args: argparse.Namespace) -> None:
    """Answer the question."""
    engine = Engine(**read_options(args, ModelOptions, DecodingOptions))
    print(printable(engine.generate(args.question).text))
