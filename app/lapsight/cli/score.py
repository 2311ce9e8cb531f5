"""`lapsight score`"""

from pathlib import Path
from typing import Annotated

import typer

from lapsight.cli.labelled import AsJson, Plots, require_train_extra, show


def score(
    truth: Annotated[Path, typer.Option(help="A folder of labels in Cholec80's layout.")],
    predictions: Annotated[
        Path, typer.Option(help="A folder of videoNN-phase.txt or videoNN-tool.txt files.")
    ],
    as_json: AsJson = False,
    plots: Plots = None,
) -> None:
    """Score anyone's Cholec80-format predictions, on the videos that they cover."""
    require_train_extra()
    from lapsight.training.scoring.predictions import read_answers

    show(read_answers(truth, predictions), as_json, plots)
