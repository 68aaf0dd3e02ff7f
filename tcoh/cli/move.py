"""tcoh move MODEL FOOTAGE... --backbone=NAME --out=MODEL2

Moves a model to another backbone, with every label and answer. A model keeps no pictures, so FOOTAGE must be
all that it has learned from: videos, folders, and CSVs of ranges. MODEL2 may be MODEL.
"""

from collections.abc import Sequence

from tcoh.cli import footage
from tcoh.cli.arguments import Flag, parse

FLAGS = {
    **footage.OUT,
    **footage.BACKBONE,
    "backbone": footage.BACKBONE["backbone"]._replace(default=None, required=True),
    "size": Flag("The side of a frame. Default: the backbone's.", kind=int),
    "partial": Flag("Does without the labelled frames that are not in FOOTAGE.", False),
}


def main(arguments: Sequence[str]) -> None:
    given, (name, *inputs) = parse(__doc__, arguments, FLAGS, least=2)
    with footage.model_output(given.out) as out:
        model = footage.load(name, history=True)
        model.move(inputs, given.backbone, size=given.size, weights=given.weights, partial=given.partial)
        out.save(model.state)
        print(model.report, out.report, sep="\n")
