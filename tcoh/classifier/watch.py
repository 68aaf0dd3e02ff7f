"""On-line use: each frame is predicted, and only then learned from."""

from collections.abc import Iterable, Iterator

from tcoh.arrays import batched
from tcoh.classifier.readings import Reader, Reading, smooth
from tcoh.classifier.stream import Chunk, Shot
from tcoh.classifier.tuning import Tuner

FIRST_BATCH = 125


def watch(tuner: Tuner, shots: Iterable[Shot], *, lag: int, unknown: bool) -> Iterator[Reading]:
    """Readings that look `lag` frames ahead. Each comes out before 2 · lag further frames have gone in."""
    size = max(lag, 1)

    def predict_then_learn() -> Iterator[Reading]:
        reader = Reader(size, unknown)
        for some in batched(shots, size):  # Live frames never come again, so they are not cached.
            chunk = Chunk(some, tuner.model.encoder([shot.frame.pixels for shot in some], size))
            yield from reader.read(tuner.model, chunk)
            for shot in chunk.shots:
                tuner.tally.novel(shot)
            tuner.feed(chunk.novel())

    return (
        smooth(predict_then_learn(), unknown=unknown, lag=lag, regions=len(tuner.model.framing.names))
        if lag
        else predict_then_learn()
    )
