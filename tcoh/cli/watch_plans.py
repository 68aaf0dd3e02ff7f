"""The settings of `tcoh watch`, and how they become a camera's plan. Flags and configs both come here."""

import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tcoh.cli import footage
from tcoh.cli.arguments import Flag
from tcoh.errors import InputError, citing
from tcoh.io.addresses import may_be_address, with_password_variable
from tcoh.io.cache import cache_dir
from tcoh.io.storage import user_path
from tcoh.watch.plans import LAG, CameraPlan, ModelPlan, Settings

FLAGS = {
    "config": Flag("A YAML file of cameras and their models, in place of MODEL and SOURCE."),
    "camera": Flag(
        "Names SOURCE as a config would, so that the sensor stays the same when it moves into one."
    ),
    **footage.OUT_OR_MODEL,
    **footage.LEARNING_FPS,
    "interval": Flag(
        "Seconds between looks at a folder, or an address that gives one image. Default: 1.", 1.0, 0.01, 86400
    ),
    "lag": Flag(
        f"Frames to look ahead, or 0 for no smoothing. Default: {LAG}, or 0 for stills.", None, 0, 128, int
    ),
    "save": Flag("--nosave leaves the model file as it is.", True),
    "unknown": Flag(f"{footage.UNKNOWN} It is the default with --events, --mqtt or --review.", False),
    "events": Flag(
        "Prints JSON at each change of class, and no CSV. It is the default for a named camera.", False
    ),
    "hold": Flag("Seconds for which a change must last. Default: 2, or 0 for a folder.", 2.0, 0),
    "mqtt": Flag("Publishes the states to a broker: mqtt://[USER@]HOST[:PORT], or mqtts://."),
    "name": Flag("The name in MQTT's topics and in Home Assistant. Default: that of MODEL's file."),
    "discovery": Flag(
        "The prefix for discovery, or empty for none. Default: homeassistant.", "homeassistant"
    ),
    "insecure": Flag("Accepts any certificate of a camera or a broker.", False),
    "review": Flag(
        "Serves a page that shows the cameras and takes corrections. MODEL need not exist.", False
    ),
    "port": Flag("The page's port on 127.0.0.1. Default: any that is free.", 0, 0, 65535),
    "health": Flag("A port on 127.0.0.1 that answers a health check.", None, 1, 65535, int),
    "capacity": Flag(
        "The frames up to which footage makes a model grow. Default: its own, or its share of 10,000.",
        None,
        250,
        6000,
        int,
    ),
    "distil": Flag(
        "Gives a camera's model a quicker student once it has settled. Default: with up to six models.",
        kind=bool,
    ),
    "pictures": Flag("--nopictures neither keeps nor publishes a picture of each event.", True),
    "store": Flag("The folder for those pictures. Default: moments/ in the cache."),
    "store_mb": Flag("The most megabytes of pictures for each model. Default: 50.", 50.0, 1),
    "store_days": Flag("The most days for which a picture is kept. Default: 7.", 7.0, 0.001, 3650),
    **footage.BACKBONE,
}
PATHS = ("out", "store", "weights")


class Value(NamedTuple):
    """What a user gave, with the file and line if it was no flag."""

    value: Any
    cited: str = ""


def check_discovery(prefix: str) -> None:
    if not re.fullmatch(r"([\w.-]{1,64}(/[\w.-]{1,64}){0,8})?", prefix):
        raise InputError("--discovery must be a topic of letters, digits, _, - and .")


def camera_plan(name: str, source: Value, models: Sequence[Value], given: Mapping[str, Value]) -> CameraPlan:
    """No error repeats a value that may be an address, with its password."""
    from tcoh.data.footage import live_source
    from tcoh.data.footage.live.sources import PASSWORD_VARIABLE, FolderSource
    from tcoh.watch.mqtt import broker

    values = {flag: given[flag].value if flag in given else about.default for flag, about in FLAGS.items()}

    def refuse(flag: str, problem: str) -> None:
        with citing(given[flag].cited):
            raise InputError(f"--{flag} {problem}")

    for model in (model for model in models if may_be_address(model.value)):
        with citing(model.cited):
            raise InputError("MODEL cannot be a network address")
    for flag in (*PATHS, "name", "camera"):
        if values[flag] and may_be_address(values[flag]):
            refuse(flag, "cannot be a network address")
    name = name or values["camera"] or ""
    for flag in ("save", "pictures"):
        if values["review"] and not values[flag]:
            refuse(flag, "cannot be turned off with --review, which keeps your answers")
    if values["out"] and len(models) > 1:
        refuse("out", "is for a camera with one model")
    if "discovery" in given:
        with citing(given["discovery"].cited):
            check_discovery(values["discovery"])
    verify, address = not values["insecure"], None
    with citing(source.cited):
        spec, variable = with_password_variable(source.value, PASSWORD_VARIABLE)
        found = live_source(spec, verify=verify, interval=values["interval"], variable=variable)
    if "mqtt" in given:
        with citing(given["mqtt"].cited):
            spec, variable = with_password_variable(values["mqtt"], broker.PASSWORD_VARIABLE)
            address = broker.broker_address(spec, verify=verify, variable=variable)
    events = values["events"] if "events" in given else bool(name)
    has_states = bool(events or address or values["review"])
    settings = Settings(
        **{flag: values[flag] for flag in ("fps", "lag", "discovery", "review")},
        unknown=values["unknown"] if "unknown" in given else has_states,
        events=events,
        hold=0 if isinstance(found, FolderSource) and "hold" not in given else values["hold"],
        mqtt=address,
    )
    plans: dict[tuple[str, ...], ModelPlan] = {}
    for model in models:
        with citing(model.cited):
            plan = _model_plan(model, values, keeps_pictures=has_states and values["pictures"])
            levels = (values["name"] or name, plan.path.stem) if name else (values["name"] or plan.path.stem,)
            if plans.setdefault(levels, plan) is not plan:
                raise InputError(f"this camera has two models called {plan.path.stem}")
    return CameraPlan(name, found, settings, plans)


def _model_plan(model: Value, values: Mapping[str, Any], *, keeps_pictures: bool) -> ModelPlan:
    path, (out, store, weights) = (
        user_path(model.value),
        (values[flag] and user_path(values[flag]) for flag in PATHS),
    )
    folder = f"{(out or path).stem[:40]}-{zlib.crc32(os.fsencode((out or path).resolve())):08x}"
    return ModelPlan(
        path=path,
        out=(out or path) if values["save"] else None,
        store=Path(store or cache_dir() / "moments", folder).absolute() if keeps_pictures else None,
        store_bytes=1e6 * values["store_mb"],
        store_seconds=86400 * values["store_days"],
        capacity=values["capacity"],
        distils=values["distil"],
        blank=(values["backbone"], weights or None) if values["review"] else None,
        cited=model.cited,
    )
