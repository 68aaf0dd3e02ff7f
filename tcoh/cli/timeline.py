"""tcoh timeline MODEL VIDEO --out=PICTURE.png

Draws a video, or a folder of frames: thumbnails, cuts, smoothed labels and confidence.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse, require
from tcoh.errors import InputError


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_string("out", None, "The PNG file to write.", flag_values=given)
    name, video = parse(given, __doc__, arguments, least=2, most=2)
    require(given, "out")

    from tcoh.classifier.readings import smooth
    from tcoh.classifier.review import timeline
    from tcoh.data.footage import find_sources
    from tcoh.report.pictures import plot_timeline
    from tcoh.storage import write_atomically

    if len(sources := find_sources([video])) > 1:
        raise InputError(f"{video} holds {len(sources)} sequences. Name one, such as {sources[0].name}")
    model, out = footage.open_model(name), footage.picture_output("out", given.out)
    readings = smooth(footage.read_inputs(model, [video], given.fps, unknown=True), unknown=True)
    write_atomically(out, plot_timeline(timeline(readings), model.knowledge.classes, video))
    print(f"Saved {out}")
