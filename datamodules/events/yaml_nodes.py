"""Typed access to a YAML document, with errors that name the file and the key."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml

from evenfeed.datamodules.events.expressions import Expression
from evenfeed.errors import ConfigError, suggestion

MAX_CHARACTERS = 5_000_000


class _Loader(yaml.SafeLoader):
    """PyYAML would let a repeated key replace the first without a word."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        mapping = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is repeated"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return mapping


@dataclass(frozen=True)
class Node:
    value: Any
    source: str
    key: str = ""

    @classmethod
    def parse(cls, text: str, source: str) -> "Node":
        if len(text) > MAX_CHARACTERS:
            raise ConfigError(f"{source} has over {MAX_CHARACTERS:,} characters. Is it the YAML?")
        text = text.replace("\N{NO-BREAK SPACE}", " ")  # as in text pasted from a web page
        try:
            documents = [found for found in yaml.load_all(text, _Loader) if found is not None]
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            line = f", line {mark.line + 1}" if mark else ""
            cause = getattr(error, "problem", None) or str(error)[:200]
            raise ConfigError(f"{source}{line} is not valid YAML: {cause}. Correct it.") from None
        if len(documents) != 1:
            raise ConfigError(f"{source} holds {len(documents)} YAML documents. It must hold one.")
        return cls(documents[0], source)

    @property
    def where(self) -> str:
        return f"{self.source}: {self.key}" if self.key else self.source

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        return self.items().get(key, self._child(None, key))

    def wrong(self, wanted: str) -> ConfigError:
        found = f"not {reprlib.repr(self.value)}" if self else "but is missing"
        return ConfigError(f"{self.where} must be {wanted}, {found}.")

    def items(self) -> dict[str, "Node"]:
        if self and not isinstance(self.value, dict):
            raise self.wrong("a mapping of `name: value`")
        return {str(key): self._child(value, key) for key, value in (self.value or {}).items()}

    def only(self, known: Iterable[str]) -> "Node":
        """Refuse any other key."""
        names = list(known)
        for key, child in self.items().items():
            if key not in names:
                raise ConfigError(f"{child.where} is not supported. {suggestion(key, names)}")
        return self

    def entries(self) -> list["Node"]:
        """Return a list's entries; a single value is a list of one."""
        values = self.value if isinstance(self.value, list) else [self.value] if self else []
        return [Node(value, self.source, f"{self.key}[{at}]") for at, value in enumerate(values)]

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.wrong("a name")
        return self.value.strip()

    def choice(self, *choices: str) -> str:
        """Return one of the choices, by default the first."""
        chosen = self.text().lower() if self else choices[0]
        if chosen not in choices:
            raise self.wrong(" or ".join(choices))
        return chosen

    def number(self, default: float | None = None) -> float:
        if not self and default is not None:
            return default
        try:
            # YAML takes 1e-3 for text.
            return float(None if isinstance(self.value, bool) else self.value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise self.wrong("a number") from None

    def flag(self, default: bool) -> bool:
        if self and not isinstance(self.value, int):
            raise self.wrong("true or false")
        return bool(self.value) if self else default

    def expression(self) -> Expression:
        if not isinstance(self.value, str | int | float):
            raise self.wrong("an expression")
        return Expression(str(self.value), self.where)

    def _child(self, value: Any, key: Any) -> "Node":
        return Node(value, self.source, f"{self.key}.{key}" if self.key else str(key))
