"""`lapsight score`"""

from pathlib import Path
from typing import Annotated

import typer

from lapsight.cli.labelled import AsJson, Plots, show


def score(
    truth: Annotated[Path, typer.Option(help="A folder of labels in Cholec80's layout.")],
    predictions: Annotated[
        Path, typer.Option(help="A folder of videoNN-phase.txt or videoNN-tool.txt files.")
    ],
    phases: Annotated[
        str,
        typer.Option(
            help="The phases in order, with commas between.",
            show_default="Cholec80's, or those in the labels",
        ),
    ] = "",
    as_json: AsJson = False,
    plots: Plots = None,
) -> None:
    """Score anyone's Cholec80-format predictions, on the videos that they cover."""
    from lapsight.training.scoring.predictions import read_answers

    names = [name.strip() for name in phases.split(",") if name.strip()]
    show(read_answers(truth, predictions, names), as_json, plots)
