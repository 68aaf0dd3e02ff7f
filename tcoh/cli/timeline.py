"""tcoh timeline MODEL VIDEO --out=PICTURE.png [--region=NAME]

Draws a video, or a folder of frames: thumbnails, cuts, smoothed labels and confidence.
"""

from collections.abc import Sequence

from tcoh.cli import footage
from tcoh.cli.arguments import Flag, parse
from tcoh.errors import InputError, unknown_choice

FLAGS = footage.FPS | {
    "out": Flag("The PNG file to write.", required=True),
    "region": Flag("The region to draw. Default: the first."),
}


def main(arguments: Sequence[str]) -> None:
    given, (name, video) = parse(__doc__, arguments, FLAGS, least=2, most=2)

    from tcoh.classifier.intake.inputs import sources_of
    from tcoh.io.storage import write_atomically
    from tcoh.report.pictures import plot_timeline

    if len(sources := sources_of(video, footage.say)) > 1:
        raise InputError(f"{video} holds {len(sources)} sequences. Name one, such as {sources[0].name}")
    with footage.past_damage("The picture shows all the rest.") as on_damage:
        model, out = footage.load(name, on_damage=on_damage), footage.picture_output("out", given.out)
        if (region := given.region or model.state.framing.names[0]) not in model.state.framing.names:
            raise unknown_choice("--region", region, model.regions)
        readings = model.read(sources, given.fps, smooth=True, unknown=True)
        drawn = (reading for reading in readings if reading.frame.region == region)
        plot = plot_timeline(drawn, model.classes, f"{video}, {region}" if region else video)
        write_atomically(out, plot, model.state.derived_from(sources).origins)
        print(f"Saved {out}")
