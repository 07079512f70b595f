#!/usr/bin/env python3
"""Checks that each folder of the Lua and the C imports only from itself and from those after it.

usage: check_layers.py ROOT
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PUBLIC = "the public modules"
LAUNCHERS = "jobrun.launchers"
C_MODULES = "the C modules"
LUA_LAYERS = [
    "internal/cli",
    "networks",
    PUBLIC,
    "internal/ssh",
    "internal/supervisor",
    "internal/rendezvous",
    "internal/agent",
    "internal/report",
    "internal/rank",
    "internal/plan",
    "internal/config",
    "internal/rundir",
    LAUNCHERS,
    "internal/platform",
    "internal/checkpoint",
    "internal/optim",
    "internal/nn",
    "internal/wire",
    "internal/loop",
    "internal/data",
    "internal/base",
    C_MODULES,
]
C_LAYERS = [
    "main.c",
    "script",
    "native",
    "supervisor",
    "rendezvous",
    "comm",
    "mpi",
    "cuda",
    "format",
    "rank",
    "tensor",
    "memory",
    "os",
    "base",
]
LUA_HEADERS = {"lua.h", "lauxlib.h", "lualib.h"}

LUA_TOKEN = re.compile(
    r"""
    (?P<comment> --\[(?P<comment_level>=*)\[ .*? \](?P=comment_level)\] | --[^\n]* )
    | (?P<string> \[(?P<string_level>=*)\[ .*? \](?P=string_level)\] | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
    | \w+ | \.\. | \S
    """,
    re.VERBOSE | re.DOTALL,
)
INCLUDE = re.compile(r'\s*#\s*include\s*(?P<bracket>["<])(?P<header>[^">]+)')
C_MODULE_ENTRY = re.compile(r'\{"(jobrun[\w.]*)", jr_open_')


class Finding(NamedTuple):
    path: Path
    line: int
    problem: str


class Import(NamedTuple):
    module: str
    line: int
    is_in_function: bool


def literal_argument(tokens: list[re.Match[str]]) -> str:
    """The x of `"x"` or `("x")` at the start of the tokens. It is empty where the argument is computed."""
    if len(tokens) >= 3 and tokens[0][0] == "(" and tokens[2][0] == ")":
        tokens = tokens[1:]
    if tokens and tokens[0]["string"]:
        return tokens[0]["string"].strip("\"'[=]")
    return ""


def lua_imports(source: str) -> Iterator[Import]:
    tokens = [token for token in LUA_TOKEN.finditer(source) if not token["comment"]]
    open_blocks: list[str] = []
    for index, token in enumerate(tokens):
        word = token[0]
        is_field = index > 0 and tokens[index - 1][0] in (".", ":")
        # The block of a `for` or a `while` opens at its `do`.
        if word in ("function", "do", "if", "repeat"):
            open_blocks.append(word)
        elif word in ("end", "until") and open_blocks:
            open_blocks.pop()
        elif word in ("require", "lazy") and not is_field:
            module = literal_argument(tokens[index + 1 : index + 4])
            if module:
                yield Import(module, source.count("\n", 0, token.start()) + 1, "function" in open_blocks)


def lua_layer(path: Path) -> str:
    """The layer of a file, from its path below lua/. That of a stray file is in no list."""
    if path == Path("jobrun/launchers.lua"):
        return LAUNCHERS
    if path.parent in (Path("jobrun"), Path("jobrun/datasets")):
        return PUBLIC
    if path.parts[:2] == ("jobrun", "internal"):
        return f"internal/{path.parts[2]}"
    if path.parts[0] == "jobrun":
        return f"jobrun/{path.parts[1]}"
    return path.parts[0]


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts).removesuffix(".init")


def documented_modules(root: Path) -> set[str]:
    """Those in the first column of the API's table."""
    cells = re.findall(r"^\|([^|]*)\|", (root / "docs/lua-api.md").read_text(), re.MULTILINE)
    return set(re.findall(r"`([\w.]+)`", " ".join(cells)))


def points_back(layers: list[str], user: str, used: str) -> bool:
    return user in layers and used in layers and layers.index(used) < layers.index(user)


def check_lua(root: Path) -> Iterator[Finding]:
    folder = root / "lua"
    # The annotations are never loaded.
    files = [path for path in sorted(folder.rglob("*.lua")) if folder / "meta" not in path.parents]
    modules = {path: module_name(path.relative_to(folder)) for path in files}
    layers = {modules[path]: lua_layer(path.relative_to(folder)) for path in files}
    for path in root.glob("src/script/*.c"):
        layers.update(dict.fromkeys(C_MODULE_ENTRY.findall(path.read_text()), C_MODULES))
    documented = documented_modules(root)

    for path, own in modules.items():
        layer = layers[own]
        if layer not in LUA_LAYERS:
            yield Finding(path, 1, f"{layer} is in no list of layers")
        if layer in (PUBLIC, LAUNCHERS) and own not in documented:
            yield Finding(path, 1, f"{own} is public, but docs/lua-api.md doesn't list it")
        for module, line, is_in_function in lua_imports(path.read_text()):
            if module not in layers:
                yield Finding(path, line, f"there is no module {module}")
                continue
            if points_back(LUA_LAYERS, layer, layers[module]):
                yield Finding(path, line, f"{layer} may not use {layers[module]} ({module})")
            if is_in_function:
                yield Finding(path, line, f"{module} is imported inside a function; move it to the top of the file")


def check_c(root: Path) -> Iterator[Finding]:
    folder = root / "src"
    for path in sorted(folder.rglob("*")):
        if path.suffix not in (".c", ".h", ".cu"):
            continue
        layer = path.relative_to(folder).parts[0]
        if layer not in C_LAYERS:
            yield Finding(path, 1, f"{layer} is in no list of layers")
        for line, text in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(text)
            if not include:
                continue
            header = Path(include["header"])
            if header.name in LUA_HEADERS:
                if layer != "script":
                    yield Finding(path, line, f"{layer} may not include {header.name}; only script may")
            elif (folder / header).is_file():
                if points_back(C_LAYERS, layer, header.parts[0]):
                    yield Finding(path, line, f"{layer} may not use {header.parts[0]} ({header})")
            elif include["bracket"] == '"' and not (root / "include" / header).is_file():
                yield Finding(path, line, f"there is no header {header} in src/ or include/")


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        print(__doc__, end="", file=sys.stderr)
        return 2
    root = Path(arguments[0])
    findings = [*check_lua(root), *check_c(root)]
    for path, line, problem in findings:
        print(f"{path.relative_to(root)}:{line}: {problem}")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
