"""Calls that Windows lacks, or does otherwise, are made only in `torchrecords/_platform`."""

import ast
import re
from pathlib import Path

import pytest

import torchrecords as tr

PACKAGE = Path(tr.__file__).parent
NOT_PORTABLE = re.compile(
    r"""(resource|fcntl|pwd|grp|termios|msvcrt|_winapi|ctypes)(\..*)?
    | os\.(pread|preadv|pwrite|pwritev|readv|writev|posix_\w+|memfd_create|sysconf|sched_\w+|fork
        | register_at_fork|get(e?[ug]id|groups|pgid|loadavg)|f?chown|fchmod|fdatasync|f?statvfs
        | uname|mkfifo|killpg|lockf|nice|sendfile|copy_file_range|\w+xattr
        | replace|rename|unlink|remove
        | O_(?!(RDONLY|WRONLY|RDWR|CREAT|EXCL|TRUNC|APPEND)$)\w+)
    | mmap\.(PROT|MAP|MADV)_\w+
    | select\.(PIPE_BUF|e?poll)
    | signal\.(SIG(?!(INT|TERM|_DFL|_IGN)$)\w+|alarm|setitimer|pthread_\w+)
    | time\.(clock_gettime\w*|CLOCK_\w+)
    | multiprocessing\.reduction\.Dup\w+
    | sys\.platform | os\.name
    | /(proc|dev)/.*""",
    re.VERBOSE,
)


def names_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"
        elif isinstance(node, ast.Constant) and str(node.value).startswith("/"):
            yield node.value


def unportable(source):
    return sorted({name for name in names_in(source) if NOT_PORTABLE.fullmatch(name)})


@pytest.mark.parametrize(
    "source",
    ["import fcntl", "from os import pread", "os.O_NONBLOCK", "f'/proc/{pid}'", "os.replace(a, b)"],
)
def test_a_call_that_windows_lacks_is_noticed(source):
    assert len(unportable(source)) == 1


@pytest.mark.slow
def test_no_other_module_makes_such_a_call():
    others = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "_platform"]
    found = {str(path.relative_to(PACKAGE)): unportable(path.read_bytes()) for path in others}
    assert len(found) > 100
    assert {path: names for path, names in found.items() if names} == {}


def test_both_systems_have_the_same_functions():
    def signatures(system):
        module = ast.parse((PACKAGE / "_platform" / f"{system}.py").read_bytes())
        functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
        return {f.name: ast.unparse(f.args) for f in functions if not f.name.startswith("_")}

    assert signatures("windows") == signatures("posix")
