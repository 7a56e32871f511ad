"""Replacing parts of a polars expression.

Polars has no way to do that, so we take an expression apart in its serialized form. That form may
change with any version of polars. So no operation is named here: `name_of` learns the name from an
example, and fails if it cannot.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import msgpack
import polars as pl

from dfswire.errors import BadRequest

Tree = Any
"""A serialized expression, such as `{"Function": {"input": [...], "function": "Abs"}}`."""

Typed = Sequence[tuple[pl.Expr, pl.DataType]]
Choice = Callable[[Typed], pl.Expr]
"""Polars calls it once it knows the inputs' types, for each column of a selector."""


class Call(NamedTuple):
    """One operation in a tree."""

    name: str
    options: dict[str, Any]
    inputs: list[Tree]
    on: Callable[[list[Tree]], Tree]
    """Gives the same operation on other inputs."""


def name_of(example: pl.Expr) -> str:
    """What this version of polars calls the example's outermost operation."""
    call = _call_in(_tree_of(example))
    if call is None:
        raise BadRequest(
            f"tall tables cannot check the arithmetic of polars {pl.__version__}; "
            "pip install 'polars==2.2.*'"
        )
    return call.name


def replaced(expression: pl.Expr, replacement: Callable[[Call], Tree]) -> pl.Expr:
    """The expression with each of its operations replaced, the innermost first."""

    def walk(tree: Tree) -> Tree:
        if isinstance(tree, list) and tree and not isinstance(tree[0], int):  # Not a pickle.
            return [walk(each) for each in tree]
        if not isinstance(tree, dict):
            return tree
        tree = {key: walk(each) for key, each in tree.items()}
        return replacement(call) if (call := _call_in(tree)) else tree

    return pl.Expr.deserialize(msgpack.packb(walk(_tree_of(expression))))


def operands_of(expression: pl.Expr, names: Container[str]) -> list[pl.Expr]:
    """The inputs of each operation in it that has one of these names."""
    operands: list[Tree] = []

    def noted(call: Call) -> Tree:
        operands.extend(call.inputs if call.name in names else ())
        return call.on(call.inputs)

    replaced(expression, noted)
    return [pl.Expr.deserialize(msgpack.packb(each)) for each in operands]


def calls_python(expression: pl.Expr) -> bool:
    """Whether it has a user's function, which may be slow, or give each row its own answer."""
    return b"Anonymous" in expression.meta.serialize()


def by_type(inputs: list[Tree], choose: Choice) -> Tree:
    """An operation that is chosen by its inputs' types."""
    tree = _tree_of(pl.pipe_with_dtype([pl.first()], choose))
    tree["PipeWithDtype"]["input"] = inputs
    return tree


def by_type_as_struct(inputs: list[Tree], choose: Choice) -> Tree:
    """Likewise, where a selector means one operation on many columns: they travel as one struct."""
    fields = [
        {"RenameAlias": {"function": {"Prefix": f"{number}:"}, "expr": each}}
        for number, each in enumerate(inputs)
    ]
    struct = {"Function": {"input": fields, "function": "AsStruct"}}
    renamed = _tree_of(pl.first().name.replace("^[0-9]+:", ""))
    renamed["RenameAlias"]["expr"] = by_type([struct], choose)
    return renamed


def _tree_of(expression: pl.Expr) -> Tree:
    return msgpack.unpackb(expression.meta.serialize())


def _call_in(tree: Tree) -> Call | None:
    match tree:
        case {"BinaryExpr": {"left": left, "op": op, "right": right} as node}:
            return Call(
                op,
                {},
                [left, right],
                lambda new: {"BinaryExpr": {**node, "left": new[0], "right": new[1]}},
            )
        case {"Function": {"input": inputs, "function": function} as node}:
            name, options = _name_and_options(function)
            return Call(name, options, inputs, lambda new: {"Function": {**node, "input": new}})
        case {"Agg": {"Sum": summed}}:
            return Call("Agg Sum", {}, [summed], lambda new: {"Agg": {"Sum": new[0]}})
    return None


def _name_and_options(function: Tree) -> tuple[str, dict[str, Any]]:
    """Variants are capitalised and options are not: `{"ListExpr": {"Diff": {"n": 1}}}`."""
    words = []
    while isinstance(function, dict) and len(function) == 1 and next(iter(function))[0].isupper():
        ((word, function),) = function.items()
        words.append(word)
    if isinstance(function, dict):
        return " ".join(words), function
    return " ".join([*words, str(function)]), {}
