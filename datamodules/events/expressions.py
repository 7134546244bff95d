"""The expressions of a data YAML: checked against an allow-list, and run without ``eval``."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from evenfeed.datamodules.events import columns, functions
from evenfeed.datamodules.events.columns import Column, Jagged
from evenfeed.errors import ConfigError

MAX_CHARACTERS = 10_000
MAX_DEPTH = 200
_MAX_INTEGER_BITS = 1024

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Expression:
    """``where`` names the file and the key, for messages."""

    def __init__(self, text: str, where: str) -> None:
        self.text = " ".join(text.split())
        self._where = where
        if len(text) > MAX_CHARACTERS:
            raise self._refusal(f"it is longer than {MAX_CHARACTERS:,} characters. Split it up")
        try:
            # The brackets let a YAML block run over several lines.
            self._root = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._refusal(
                f"it is not an expression ({getattr(error, 'msg', error)})"
            ) from None
        #: The columns and variables that it reads.
        self.names = list(dict.fromkeys(self._checked(self._root, 0)))

    def __repr__(self) -> str:
        return ast.unparse(self._root)

    def __call__(self, variables: Callable[[str], Column]) -> Any:
        with np.errstate(all="ignore"):
            return _value(self._root, variables)

    def _refusal(self, cause: str) -> ConfigError:
        return ConfigError(f"{self._where}: cannot use {self.text[:200]!r}: {cause}.")

    def _checked(self, node: ast.AST, depth: int) -> Iterator[str]:
        if depth > MAX_DEPTH:
            raise self._refusal(f"it nests deeper than {MAX_DEPTH}. Split it into new_variables")
        if _global_name(node) in functions.NAMES:
            return
        match node:
            case ast.Name(id=name) if name not in functions.MODULES:
                yield name
                return
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare(ops=[_, _, *_]):
                raise self._refusal("join conditions as (a < b) & (b < c), with &, | and ~")
            case ast.Call(func=ast.Name(id=name)) if name not in functions.NAMES:
                raise self._refusal(f"{name} is not among the allowed functions")
            case ast.Attribute(attr=name) if _global_name(node) or name not in functions.ATTRIBUTES:
                raise self._refusal(f"{ast.unparse(node)} is not among the allowed names")
            case ast.keyword(arg=None | "out"):
                raise self._refusal(f"the argument {ast.unparse(node)} is not allowed")
            case ast.Call(func=ast.Name() | ast.Attribute()) | ast.keyword() | ast.Attribute():
                pass
            case ast.Constant() | ast.List() | ast.Tuple() | ast.Subscript() | ast.Slice():
                pass
            case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.Compare(ops=[op]) if (
                type(op) in _OPERATORS
            ):
                pass
            case _:
                raise self._refusal(f"{ast.unparse(node)[:80]} is not allowed in an expression")
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr | ast.keyword):
                yield from self._checked(child, depth + 1)


def _global_name(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in functions.MODULES:
            return f"{functions.MODULES[module]}.{name}"
        case ast.Name(id=name) if name in functions.NAMES:
            return name
    return None


def _value(node: Any, variables: Callable[[str], Column]) -> Any:
    def of(child: Any) -> Any:
        return None if child is None else _value(child, variables)

    if name := _global_name(node):
        return functions.named(name)
    match node:
        case ast.Name():
            return variables(node.id)
        case ast.Constant():
            return node.value
        case ast.List():
            return [of(item) for item in node.elts]
        case ast.Tuple():
            return tuple(of(item) for item in node.elts)
        case ast.Slice():
            return slice(of(node.lower), of(node.upper), of(node.step))
        case ast.UnaryOp():
            return _operate(node.op, of(node.operand))
        case ast.BinOp():
            return _operate(node.op, of(node.left), of(node.right))
        case ast.Compare():
            return _operate(node.ops[0], of(node.left), of(node.comparators[0]))
        case ast.Attribute():
            return _generally(getattr, [of(node.value), node.attr], {})
        case ast.Subscript():
            return _generally(operator.getitem, [of(node.value), of(node.slice)], {})
    arguments = [of(argument) for argument in node.args]
    options = {keyword.arg: of(keyword.value) for keyword in node.keywords}
    name = _global_name(node.func) or ""
    if name in functions.ELEMENTWISE and (flat := _flattened(arguments, options)):
        return Jagged(functions.ELEMENTWISE[name](*flat[0], **options), flat[1])
    return _generally(of(node.func), arguments, options)


def _operate(op: ast.AST, *operands: Any) -> Any:
    if isinstance(op, ast.operator):
        _refuse_explosion(op, *operands)
    if flat := _flattened(list(operands), {}):
        return Jagged(_OPERATORS[type(op)](*flat[0]), flat[1])
    return _generally(_OPERATORS[type(op)], list(operands), {})


def _refuse_explosion(op: ast.operator, left: Any, right: Any) -> None:
    """Python's own integers and sequences grow without bound."""
    if any(isinstance(side, str | bytes | list | tuple) for side in (left, right)):
        raise TypeError("arithmetic takes numbers and columns only")
    if isinstance(left, int) and isinstance(right, int):
        grows = isinstance(op, ast.Pow | ast.LShift) and right > _MAX_INTEGER_BITS
        if grows or max(left.bit_length(), right.bit_length()) > _MAX_INTEGER_BITS:
            raise OverflowError("the number is too large")


def _flattened(arguments: list[Any], options: Mapping[Any, Any]) -> tuple[list[Any], Any] | None:
    """Return the arguments with one value a particle, and the offsets, if they line up so."""
    lists = next((argument for argument in arguments if isinstance(argument, Jagged)), None)
    if lists is None or not all(map(_is_constant, options.values())):
        return None
    flat = []
    for argument in arguments:
        if isinstance(argument, Jagged) and argument.matches(lists):
            flat.append(argument.values)
        elif isinstance(argument, np.ndarray) and argument.shape == (len(lists),):
            flat.append(np.repeat(argument, lists.counts))
        elif _is_constant(argument):
            flat.append(argument)
        else:
            return None
    return flat, lists.offsets


def _is_constant(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str | type | np.generic)


def _generally(function: Any, arguments: list[Any], options: Mapping[Any, Any]) -> Any:
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        raise TypeError(f"{function.__name__} takes {function.nin} argument(s)")
    converted = {key: columns.to_awkward(value) for key, value in options.items()}
    return columns.simplified(function(*columns.to_awkward(arguments), **converted))
