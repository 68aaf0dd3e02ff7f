"""Reads the YAML file of `tcoh watch --config`. Every error names a line, and none repeats a password."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

from absl import flags
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tcoh.cli.watch_plans import FLAGS, PATHS, Value, camera_plan
from tcoh.data.footage.live.sources import CAMERA, STANDARD_INPUT
from tcoh.errors import InputError, citing, unknown_choice
from tcoh.io.addresses import may_be_address
from tcoh.watch.plans import CameraPlan, ModelPlan

_MOST_BYTES = 1_000_000
_OF_THE_PROCESS = ("port", "health")
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def read_config(
    path: Path, defined: flags.FlagValues, overrides: Mapping[str, Value]
) -> tuple[list[CameraPlan], dict[str, Value]]:
    """The cameras, and the settings that are given for all. A flag overrides the file."""
    reader = _Reader(path, defined)
    settings = [name for name in FLAGS if name not in ("config", "camera")]
    top = reader.entries(root := reader.root(), ["cameras", *settings])
    cameras = reader.entries(reader.needed(top, "cameras", root))
    shared, plans, files = reader.settings(top), list[CameraPlan](), dict[Path, ModelPlan]()
    for name, node in cameras.items():
        own = reader.entries(node, ["source", "models", *settings])
        for key in own.keys() & set(_OF_THE_PROCESS):
            raise reader.error(own[key], f"{key} is for all the cameras, so it belongs beside `cameras`")
        source, listed = (reader.needed(own, key, node) for key in ("source", "models"))
        if not (models := listed.value if isinstance(listed, SequenceNode) else [listed]):
            raise reader.error(listed, "expected one model or more")
        given = {**shared, **reader.settings(own), **overrides}
        plan = camera_plan(name, reader.path(source, is_source=True), list(map(reader.path, models)), given)
        for levels, model in plan.models.items():
            with citing(model.cited):
                plan.models[levels] = _shared(model, files)
                if any(levels in other.models for other in plans):
                    raise InputError(f"another camera also has a sensor called {'/'.join(levels)}")
        if plan.source.name == STANDARD_INPUT and any(other.source == plan.source for other in plans):
            raise reader.error(source, "only one camera can read standard input")
        plans.append(plan)
    return plans, {**shared, **overrides}


def _shared(model: ModelPlan, files: dict[Path, ModelPlan]) -> ModelPlan:
    """The first plan for the same file."""

    def outline(plan: ModelPlan) -> tuple[object, ...]:
        return (
            plan.out and plan.out.resolve(),
            plan.capacity,
            plan.distils,
            plan.store,
            plan.store_bytes,
            plan.store_seconds,
        )

    if model.blank and model.out != model.path:
        raise InputError("with `review` it cannot have an `out`, as each start would replace what was taught")
    for other in files.values():
        if model.out and model.out == other.out and model.path.resolve() != other.path.resolve():
            raise InputError(f"this model has the same `out` as the one at {other.cited}")
    first = files.setdefault(model.path.resolve(), model)
    if outline(first) != outline(model):
        raise InputError(f"this model is saved or keeps its pictures in another way at {first.cited}")
    return first


class _Reader:
    """Works on YAML's nodes, which have lines, and in which a camera called `on` or `01` is still text."""

    def __init__(self, path: Path, defined: flags.FlagValues) -> None:
        self._path, self._defined = path, defined

    def root(self) -> Node:
        try:
            with self._path.open("rb") as file:
                content = file.read(_MOST_BYTES + 1)
            if len(content) > _MOST_BYTES:
                raise InputError(f"{self._path} is too large for a config. The limit is 1 MB.")
            root = YAML(typ="safe", pure=True).compose(content)
        except OSError as error:
            raise InputError(f"--config={self._path}: {error.strerror}") from error
        except (YAMLError, RecursionError) as error:  # Its own text would quote the line.
            if mark := getattr(error, "problem_mark", None):
                problem = str(getattr(error, "problem", "")).partition(" alias ")[0]
                raise InputError(
                    f"{self._path}, line {mark.line + 1}: this is not YAML ({problem})."
                ) from None
            raise InputError(f"{self._path} is not YAML in UTF-8.") from None
        if root is None:
            raise InputError(f"{self._path} is empty. It needs `cameras`.")
        return root

    def error(self, node: Node, problem: object) -> InputError:
        return InputError(f"{self._cited(node)}: {problem}")

    def entries(self, node: Node, known: list[str] | None = None) -> dict[str, Node]:
        if not isinstance(node, MappingNode) or not node.value:
            raise self.error(node, "expected indented lines of the form `name: value`")
        found: dict[str, Node] = {}
        for key, value in node.value:
            if not (name := self._text(key)) or may_be_address(name):
                raise self.error(key, "expected a name before the colon")
            if known and name not in known:
                raise self.error(key, unknown_choice("setting", name, known))
            if name in found:
                raise self.error(key, f"{name} is given twice")
            # An empty value is placed at whatever follows it.
            found[name] = value if value.value else type(value)(value.tag, value.value, key.start_mark)
        return found

    def needed(self, entries: dict[str, Node], name: str, owner: Node) -> Node:
        if name not in entries:
            raise self.error(owner, f"`{name}` is missing here")
        return entries[name]

    def settings(self, entries: dict[str, Node]) -> dict[str, Value]:
        return {name: self._setting(name, node) for name, node in entries.items() if name in FLAGS}

    def path(self, node: Node, *, is_source: bool = False) -> Value:
        """Relative to the file."""
        if not (text := self._text(node)):
            raise self.error(node, "expected a path or an address" if is_source else "expected a path")
        if not (may_be_address(text) or (is_source and (text == STANDARD_INPUT or CAMERA.fullmatch(text)))):
            text = str(self._path.parent / os.path.expanduser(text))  # noqa: PTH111
        return Value(text, self._cited(node))

    def _setting(self, name: str, node: Node) -> Value:
        if name in PATHS:
            return self.path(node)
        flag, about, text = self._defined[name], FLAGS[name], self._text(node)
        try:
            value = flag.parser.parse(_SWITCHES.get(text.lower(), text) if flag.boolean else text)
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError(text)
        except ValueError:
            kind = "a whole number" if flag.flag_type() == "int" else "a number"
            bounds = f"{kind} from {about.low}" + f" to {about.high}" * (about.high is not None)
            raise self.error(node, f"{name} must be {'true or false' if flag.boolean else bounds}") from None
        return Value(value, self._cited(node))

    def _text(self, node: Node) -> str:
        if not isinstance(node, ScalarNode) or "\0" in node.value:
            raise self.error(node, "expected one value. If it is text, put it in quotes")
        return str(node.value)

    def _cited(self, node: Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"
