"""weaver's data YAML."""

import graphlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenfeed.datamodules.events.expressions import Expression
from evenfeed.datamodules.events.functions import MAX_LENGTH
from evenfeed.datamodules.events.weights import Weights
from evenfeed.datamodules.events.yaml_nodes import Node
from evenfeed.errors import ConfigError

#: A variable that is true in training batches only.
IS_TRAINING = "aux_training_"
SIMPLE_LABEL = "_label_"

_SECTIONS = (
    *("treename", "branch_magic", "file_magic", "selection", "test_time_selection"),
    *("new_variables", "preprocess", "inputs", "labels", "observers", "monitor_variables"),
    "weights",
)
_VARIABLE_FIELDS = ("center", "scale", "min", "max", "pad_value")


@dataclass(frozen=True, kw_only=True)
class Variable:
    name: str
    #: None leaves the values unscaled and unclipped.
    centre: float | None
    scale: float
    low: float
    high: float
    fill: float
    #: Its centre and scale are still to be measured.
    is_auto: bool


@dataclass(frozen=True, kw_only=True)
class Input:
    variables: tuple[Variable, ...]
    length: int | None
    wraps: bool


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    tree: str | None
    branch_magic: dict[str, str]
    file_magic: dict[str, dict[str, float]]
    selection: Expression | None
    test_selection: Expression | None
    #: New variables and custom labels.
    variables: dict[str, Expression]
    inputs: dict[str, Input]
    auto_fraction: float
    #: The 0/1 columns of simple labels, or else the names of custom labels.
    classes: dict[str, Expression]
    custom_labels: tuple[str, ...]
    observers: tuple[str, ...]
    weights: Weights | None

    @classmethod
    def parse(cls, text: str, source: str) -> "DataConfig":
        root = Node.parse(text, source)
        if root["bucketing"]:
            raise ConfigError(f"{root['bucketing'].where} is not supported. Remove the section.")
        root.only([*_SECTIONS, "bucketing"])
        preprocess = root["preprocess"].only(["method", "data_fraction", "params"])
        if not 0 < preprocess["data_fraction"].number(0.1) <= 1:
            raise preprocess["data_fraction"].wrong("above 0 and at most 1")
        classes, custom = _labels(root["labels"])
        defined = {name: node.expression() for name, node in root["new_variables"].items().items()}
        selection = _condition(root["selection"])
        observed = [*root["observers"].entries(), *root["monitor_variables"].entries()]
        config = cls(
            tree=root["treename"].text() if root["treename"] else None,
            branch_magic={old: new.text() for old, new in root["branch_magic"].items().items()},
            file_magic={name: _rules(node) for name, node in root["file_magic"].items().items()},
            selection=selection,
            test_selection=_condition(root["test_time_selection"]) or selection,
            variables={k: found for k, found in (defined | custom).items() if found.text != k},
            inputs={
                name: _input(node, preprocess) for name, node in root["inputs"].items().items()
            },
            auto_fraction=preprocess["data_fraction"].number(0.1),
            classes=classes,
            custom_labels=tuple(custom),
            observers=tuple(dict.fromkeys(node.text() for node in observed)),
            weights=Weights.parse(root["weights"]) if root["weights"].items() else None,
        )
        if not (config.inputs or config.observers):
            raise ConfigError(f"{source} asks for no columns. Give it inputs or observers.")
        try:
            graphlib.TopologicalSorter({k: e.names for k, e in config.variables.items()}).prepare()
        except graphlib.CycleError as error:
            raise ConfigError(
                f"{source}: new_variables are defined by each other ({' -> '.join(error.args[1])})."
                " Give a new variable a name of its own."
            ) from None
        return config

    @property
    def input_names(self) -> list[str]:
        return [variable.name for group in self.inputs.values() for variable in group.variables]

    @property
    def label_names(self) -> list[str]:
        """The variables that labels are made from."""
        simple = [name for expression in self.classes.values() for name in expression.names]
        return [*simple, *self.custom_labels]

    def reached(self, names: Iterable[str]) -> list[str]:
        """Return the names and all that they are made from."""
        found = list(dict.fromkeys(names))
        for name in found:
            if name in self.variables:
                found += [source for source in self.variables[name].names if source not in found]
        return found

    def columns(self, names: Iterable[str]) -> list[str]:
        """Return what must be read from files in order to have these variables."""
        made = {*self.variables, *self.file_magic, IS_TRAINING}
        return sorted(name for name in self.reached(names) if name not in made)

    def definitions(self, names: Iterable[str]) -> dict[str, str]:
        return {k: repr(self.variables[k]) for k in self.reached(names) if k in self.variables}

    def stored_name(self, column: str) -> str:
        for old, new in self.branch_magic.items():
            column = column.replace(old, new)
        return column

    def constants(self, path: str) -> dict[str, Any]:
        """Return the variables that ``file_magic`` gives the rows of a file."""
        return {
            name: next((value for pattern, value in rules.items() if re.search(pattern, path)), 0)
            for name, rules in self.file_magic.items()
        }

    def with_scaling(self, scaling: Mapping[str, Sequence[float]]) -> "DataConfig":
        """Fill in the centre and scale of ``auto`` variables."""

        def filled(variable: Variable) -> Variable:
            if not variable.is_auto or variable.name not in scaling:
                return variable
            centre, scale = scaling[variable.name]
            return replace(variable, centre=centre, scale=scale, is_auto=False)

        inputs = {
            name: replace(group, variables=tuple(map(filled, group.variables)))
            for name, group in self.inputs.items()
        }
        return replace(self, inputs=inputs)


def _condition(node: Node) -> Expression | None:
    return node.expression() if node and node.value != "" else None


def _rules(node: Node) -> dict[str, float]:
    rules = {}
    for pattern, value in node.items().items():
        try:
            re.compile(pattern)
        except re.error as error:
            raise ConfigError(f"{value.where} is no regular expression ({error}).") from None
        rules[pattern] = value.value if isinstance(value.value, int) else value.number()
    return rules


def _labels(node: Node) -> tuple[dict[str, Expression], dict[str, Expression]]:
    value = node.only(["type", "value"])["value"]
    if not node.items():
        return {}, {}
    if node["type"].choice("simple", "custom") == "custom":
        if not value.items():
            raise value.wrong("a mapping of `name: expression`")
        return {}, {name: entry.expression() for name, entry in value.items().items()}
    classes = {entry.text(): entry.expression() for entry in value.entries()}
    if not isinstance(value.value, list) or len(classes) < max(len(value.value), 1):
        raise value.wrong("a list of different 0/1 columns")
    return classes, {}


def _input(node: Node, preprocess: Node) -> Input:
    node.only(["length", "pad_mode", "vars"])
    if "length" not in node.items():
        raise node["length"].wrong("the number of particles, or null for no padding")
    length = node["length"].number(1)
    if not (1 <= length <= MAX_LENGTH and length == int(length)):
        raise node["length"].wrong(f"null or a whole number from 1 to {MAX_LENGTH:,}")
    if not node["vars"].entries():
        raise node["vars"].wrong("a list of variables")
    wraps = node["pad_mode"].choice("constant", "wrap") == "wrap"
    if wraps and node.key.endswith("_mask"):
        raise node["pad_mode"].wrong("constant for a mask")
    return Input(
        variables=tuple(_variable(entry, preprocess) for entry in node["vars"].entries()),
        length=int(length) if node["length"] else None,
        wraps=wraps,
    )


def _variable(node: Node, preprocess: Node) -> Variable:
    if not 1 <= len(node.entries()) <= 1 + len(_VARIABLE_FIELDS):
        raise node.wrong("a name, or [name, subtract, multiply, clip low, clip high, pad]")
    first, *rest = node.entries()
    name, given = first.text(), dict(zip(_VARIABLE_FIELDS, rest, strict=False))
    # The .auto.yaml that weaver writes keeps what it measured here.
    if measured := preprocess["params"][name]:
        given = measured.only([*_VARIABLE_FIELDS, "length", "pad_mode"]).items()
    absent = Node(None, node.source)
    centre = given.get("center", absent)
    method = preprocess["method"].choice("manual", "auto", "automatic")
    is_auto = centre.value == "auto" or ("center" not in given and method != "manual")
    variable = Variable(
        name=name,
        centre=centre.number() if centre and not is_auto else None,
        scale=given.get("scale", absent).number(1),
        low=given.get("min", absent).number(-5),
        high=given.get("max", absent).number(5),
        fill=given.get("pad_value", absent).number(0),
        is_auto=is_auto and not name.endswith("_mask"),
    )
    finite = math.isfinite((variable.centre or 0) + variable.scale + variable.fill)
    if not (finite and variable.low <= variable.high):
        raise node.wrong("[name, subtract, multiply, clip low, clip high, pad] with low <= high")
    return variable
