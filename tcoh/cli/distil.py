"""tcoh distil MODEL FOOTAGE... --out=MODEL2

Teaches a small network what the model believes of the footage. That student then answers, and hands a frame
to the large network when it is unsure or the scene is new. MODEL2 may be MODEL. It downloads 10 MB.
"""

from collections.abc import Sequence

from tcoh.cli import footage
from tcoh.cli.arguments import Flag, parse

FLAGS = {
    **footage.OUT,
    **footage.LEARNING_FPS,
    "weights": Flag("The safetensors file of timm/mobilenetv3_small_100.lamb_in1k, instead of a download."),
}


def main(arguments: Sequence[str]) -> None:
    given, (name, *inputs) = parse(__doc__, arguments, FLAGS, least=2)
    with footage.past_damage(footage.LEARNED_THE_REST) as on_damage, footage.model_output(given.out) as out:
        model = footage.load(name, history=True)
        out.save(model.distil(inputs, fps=given.fps, weights=given.weights, on_damage=on_damage).state)
        print(model.report, out.report, sep="\n")
