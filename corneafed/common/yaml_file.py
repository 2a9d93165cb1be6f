"""A forgiving, size-limited YAML reader for job, site and recipe files."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, QUOTE_BACKSLASHES, decode, quote, read_bytes

MAX_YAML_BYTES = MEGABYTE // 4
MAX_VALUES = 50_000  # with aliases expanded
MAX_DEPTH = 32
_NULLS = {"", "~", "null", "Null", "NULL"}
_QUOTED_WINDOWS_PATH = re.compile(r'"((?:[A-Za-z]:|\.\.?|\\\\[\w.$-]+)\\(?!\\)[^"\n]*)"')


class _Composer(yaml.BaseLoader):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        """Read the backslashes of a quoted Windows path ("C:\\new\\table") literally."""
        path = _QUOTED_WINDOWS_PATH.match(self.buffer, self.pointer)
        if not path:
            return super().scan_flow_scalar(style)
        start = self.get_mark()
        self.forward(len(path[0]))
        return yaml.ScalarToken(path[1], False, start, self.get_mark(), style)


def read_yaml(path: Path) -> object:
    """Parse a file into mappings, lists, None and strings.

    A scalar stays a string until `validate` gives it a type. So `no`, `007` and `1e-5` are
    unchanged in a text field, and become false, 7 and 0.00001 elsewhere.
    """
    text = decode(read_bytes(path, limit=MAX_YAML_BYTES))
    if text is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    try:
        root = yaml.compose(text.replace("\u00a0", " "), _Composer)  # pasted from a web page
        return None if root is None else _plain(root, iter(range(MAX_VALUES)), depth=0)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_syntax_fault(error)}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: it holds a control character") from error
    except (ValueError, OverflowError) as error:  # an escape with an invalid code point
        raise InputError(f"{path}: {QUOTE_BACKSLASHES}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep") from error


def _plain(node: yaml.Node, budget: Iterator[int], depth: int) -> object:
    if next(budget, None) is None or depth > MAX_DEPTH:
        raise _fault(node, f"past the limit of {MAX_VALUES:,} values, {MAX_DEPTH} deep")
    if node.tag.rpartition(":")[2] not in ("str", "seq", "map", "int", "float", "bool"):
        raise _fault(node, "tags are not read; put quotes around a value that starts with !")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each, budget, depth + 1) for each in node.value]
    merged: dict[str, object] = {}
    explicit: dict[str, object] = {}
    for key, child in node.value:
        value = _plain(child, budget, depth + 1)
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be a word")
        if key.value in explicit:
            raise _fault(key, f"the key {quote(key.value)} is a duplicate")
        if key.value != "<<" or key.style:
            explicit[key.value] = value
            continue
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                raise _fault(key, "<< merges only `key: value` lines")
            merged = base | merged
    return merged | explicit


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    problem, context = error.problem or "", error.context or ""
    mark = error.problem_mark or error.context_mark
    if "'\\t'" in problem:
        problem = "it has a tab; YAML needs spaces"
    elif "escape" in problem + context or "hexadecimal" in problem:
        problem = QUOTE_BACKSLASHES
    elif "mapping values" in problem:
        problem = "check the indentation, and put quotes around a value that holds ': '"
    elif error.context_mark:
        problem += f" ({context} from line {error.context_mark.line + 1})"
    return f"line {mark.line + 1 if mark else 1}: {problem}"


class _Dumper(yaml.SafeDumper):
    """Quotes only what `read_yaml` would misread, since that takes every scalar as text."""

    yaml_implicit_resolvers: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {}

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile(f"^({'|'.join(sorted(_NULLS))})$"), None
)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), None)
_Dumper.add_representer(
    list, lambda dumper, data: dumper.represent_sequence("tag:yaml.org,2002:seq", data, True)
)


def yaml_text(data: object) -> str:
    """Write mappings, lists, None and strings as `read_yaml` will read them."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
