"""Arrow's types, with one spelling for each kind of value, and paths into them."""

from collections.abc import Iterator

import pyarrow as pa

Path = tuple[str, ...]  # Names of columns, of fields and of a map's keys, and positions in lists.

# What these give depends on the type. Other extensions read as what they store, whether or not the
# library that defines them happens to be imported.
_KEPT_EXTENSIONS = ("arrow.uuid", "arrow.bool8")
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_VARYING_LISTS = pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType

Lists = pa.LargeListType | pa.FixedSizeListType  # Those that `plain_type` leaves.


class Position(str):
    """A step of a path to one item of a list. A name there leads into every item instead."""


def plain_type(type: pa.DataType) -> pa.DataType:
    """Without what only says how a writer held the values. Offsets have 64 bits."""
    if isinstance(type, pa.BaseExtensionType):
        return type if type.extension_name in _KEPT_EXTENSIONS else plain_type(type.storage_type)
    if isinstance(type, pa.DictionaryType):
        return plain_type(type.value_type)
    if isinstance(type, pa.MapType):
        return pa.map_(plain_type(type.key_type), plain_type(type.item_type))
    if isinstance(type, pa.FixedSizeListType):
        return pa.list_(plain_type(type.value_type), type.list_size)
    if isinstance(type, _VARYING_LISTS):
        return pa.large_list(plain_type(type.value_type))
    if isinstance(type, pa.StructType):
        return pa.struct([(field.name, plain_type(field.type)) for field in type])
    if type in _TEXT:
        return pa.large_string()
    return pa.large_binary() if type in _BINARY else type


def plain_table(table: pa.Table) -> pa.Table:
    types = [plain_type(field.type) for field in table.schema]
    columns = [
        column if column.type == type else column.cast(type)
        for column, type in zip(table.columns, types, strict=True)
    ]
    return pa.table(columns, schema=pa.schema(zip(table.column_names, types, strict=True)))


def leaf_paths(type: pa.DataType, path: Path = ()) -> Iterator[Path]:
    """For each of Parquet's own columns in order, the smallest part that can be read with it."""
    if isinstance(type, pa.BaseExtensionType):
        yield from (path for _ in leaf_paths(type.storage_type))
    elif isinstance(type, pa.MapType):
        yield from (path for part in (type.key_type, type.item_type) for _ in leaf_paths(part))
    elif isinstance(type, pa.StructType):
        for field in type:
            yield from leaf_paths(field.type, (*path, field.name))
    elif isinstance(type, _VARYING_LISTS | pa.FixedSizeListType):
        yield from leaf_paths(type.value_type, path)
    else:
        yield path


def innermost(type: pa.DataType) -> pa.DataType:
    """What a plain type holds beneath its lists."""
    return innermost(type.value_type) if isinstance(type, Lists) else type


def path_to(type: pa.DataType, key: str) -> Path | None:
    """Where a key such as "meta/id" leads in a plain type. A stored name may have slashes too."""
    if isinstance(type, Lists):
        first, slash, inner = key.partition("/")
        if not (first.isdecimal() and len(first) < 10):
            return path_to(type.value_type, key)
        rest = path_to(type.value_type, inner) if slash else ()
        return None if rest is None else (Position(first), *rest)
    if isinstance(type, pa.MapType):
        return (key,) if type.key_type == pa.large_string() else None
    if not isinstance(type, pa.StructType):
        return None
    for field in sorted(type, key=lambda field: -len(field.name)):
        if key == field.name:
            return (key,)
        if key.startswith(f"{field.name}/"):
            rest = path_to(field.type, key[len(field.name) + 1 :])
            if rest is not None:
                return (field.name, *rest)
    return None


def type_at(type: pa.DataType, path: Path) -> pa.DataType:
    """A field of a list of structs is a list of that field's values."""
    if not path:
        return type
    if isinstance(path[0], Position):
        return type_at(type.value_type, path[1:])
    if isinstance(type, Lists):
        return list_like(type, type_at(type.value_type, path))
    if isinstance(type, pa.MapType):
        return type.item_type
    return type_at(type.field(path[0]).type, path[1:])


def list_like(type: pa.DataType, values: pa.DataType) -> pa.DataType:
    is_fixed = isinstance(type, pa.FixedSizeListType)
    return pa.list_(values, type.list_size) if is_fixed else pa.large_list(values)


def is_number(type: pa.DataType) -> bool:
    """Whether a tensor holds such a value."""
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or type == pa.bool_())


def spelled(type: pa.DataType) -> str:
    """A plain type, for people."""
    if isinstance(type, Lists):
        size = f", {type.list_size}" if isinstance(type, pa.FixedSizeListType) else ""
        return f"list<{spelled(type.value_type)}{size}>"
    if isinstance(type, pa.MapType):
        return f"map<{spelled(type.key_type)}, {spelled(type.item_type)}>"
    if isinstance(type, pa.StructType):
        return f"struct<{', '.join(f'{field.name}: {spelled(field.type)}' for field in type)}>"
    if pa.types.is_floating(type):
        return f"float{type.bit_width}"
    return str(type).removeprefix("large_")
