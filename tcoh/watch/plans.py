"""What to watch, and how."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tcoh.io.addresses import Address

if TYPE_CHECKING:
    from tcoh.data.footage import Source

LAG = 8  # The default for video. Stills have none, as each may be a long time coming.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Those of one camera. Each is the flag of `tcoh watch` that has its name."""

    fps: float | None
    lag: int | None  # With None, it depends on the pictures.
    unknown: bool
    events: bool
    hold: float
    mqtt: Address | None
    discovery: str
    review: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelPlan:
    """One model's files. Cameras that name the same one share it."""

    path: Path
    out: Path | None  # None saves nothing.
    store: Path | None  # The folder for its moments. None keeps no pictures.
    store_bytes: float
    store_seconds: float
    capacity: int | None = None  # The frames up to which footage makes it grow. None is an equal share.
    distils: bool | None = None  # Whether it gets a student. With None, it does unless the models are many.
    # The backbone and any weights with which to begin it, if it need not exist yet.
    blank: tuple[str, Path | None] | None = dataclasses.field(compare=False)
    cited: str = dataclasses.field(default="", compare=False)  # The file and line that name it.


class CameraPlan(NamedTuple):
    name: str  # In a config. That of the command line has none.
    source: "Source"
    settings: Settings
    models: dict[tuple[str, ...], ModelPlan]  # By the levels of each one's name in MQTT.
