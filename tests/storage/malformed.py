"""Messages made from their own type annotations: well-formed ones, and each way to spoil one."""

from msgspec import inspect

from dfswire.topology import Peer

INTEGERS = [0, 1, 2, 1024, 2**31, 2**63 - 1]
FLOATS = [0.0, -1.0, 1e308, float("inf"), float("nan")]
TEXTS = ["", "/", "/a", "/a/b", "/.jobs", "a", "/../a", "/\0", "/é\n", "/" + "x" * 5000]
NAMES = ["a", "b", "x" * 100]


def well_typed(kind, random):
    """A value of the type, in the form in which it travels. It need make no sense."""
    match kind:
        case inspect.StructType(cls=cls) if cls is Peer:
            return {"name": random.choice(NAMES), "url": ""}  # No one can be reached there.
        case inspect.StructType():
            fields = {f.encode_name: well_typed(f.type, random) for f in kind.fields}
            tag = {kind.tag_field: kind.tag} if kind.tag else {}
            return [*tag.values(), *fields.values()] if kind.array_like else tag | fields
        case inspect.ListType() | inspect.VarTupleType():
            return [well_typed(kind.item_type, random) for _ in range(random.randrange(3))]
        case inspect.DictType():
            return {well_typed(kind.key_type, random): well_typed(kind.value_type, random)}
        case inspect.UnionType():
            return well_typed(random.choice(kind.types), random)
        case inspect.LiteralType():
            return random.choice(kind.values)
        case inspect.StrType():
            return random.choice(NAMES if kind.pattern else TEXTS)
    choices = {
        inspect.IntType: INTEGERS,
        inspect.FloatType: FLOATS,
        inspect.BoolType: [False, True],
        inspect.BytesType: [b"", bytes(8)],
        inspect.NoneType: [None],
    }
    return random.choice(choices[type(kind)])


def ill_typed(kind, random):
    """Messages of the type that each have one field missing, of a wrong type, or out of range."""
    message = well_typed(kind, random)
    yield from (None, 7, "text", [message])
    for field in kind.fields:
        wrong = [[[[None]]], {7: 7}]
        if field.required:
            yield {name: value for name, value in message.items() if name != field.encode_name}
        if isinstance(field.type, inspect.IntType):
            wrong += [-1, 2**64 - 1, 0.5, "1"]
        if isinstance(field.type, inspect.StrType):
            wrong += [1, None, b"bytes"] + (["", "../a", "a\n"] if field.type.pattern else [])
        yield from (message | {field.encode_name: value} for value in wrong)
