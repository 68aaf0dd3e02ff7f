"""tcoh evaluate MODEL LABELLED [--confusion=PICTURE.png]

Prints JSON with the accuracy, from 0 to 1, over all frames, for each class, and as the mean over the classes
(balanced_accuracy). Each frame is classified on its own. LABELLED has a folder for each class.
"""

import json
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_string("confusion", None, "A PNG file for the confusion matrix.", flag_values=given)
    name, folder = parse(given, __doc__, arguments, least=2, most=2)

    from tcoh.classifier.review import confusion
    from tcoh.data.footage import find_labelled
    from tcoh.report.pictures import plot_confusion
    from tcoh.storage import write_atomically

    model = footage.open_model(name)
    with footage.summing_skips() as on_skip:
        labelled = find_labelled(folder, min_classes=1, on_skip=on_skip)
    picture = given.confusion and footage.picture_output("confusion", given.confusion)
    counts, classes = confusion(model, labelled, given.fps, footage.progress), model.knowledge.classes
    per_class = {classes[k]: row[k] / row.sum() for k, row in enumerate(counts) if row.any()}
    scores = {
        "accuracy": counts.trace() / counts.sum(),
        "balanced_accuracy": sum(per_class.values()) / len(per_class),
        "frames": int(counts.sum()),
        "per_class": per_class,
    }
    print(json.dumps(scores, indent=2, ensure_ascii=False))
    if picture:
        write_atomically(picture, plot_confusion(counts, classes))
