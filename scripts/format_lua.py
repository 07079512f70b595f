#!/usr/bin/env python3
"""Formats Lua 5.4 files with stylua, or with --check lists those that need it.

conda-forge's stylua parses only Lua 5.1. So 5.4's operators and attributes are swapped for 5.1 text
of the same width, and swapped back afterwards: stylua never reorders tokens.
"""

import re
import subprocess
import sys
from pathlib import Path

TOKEN = re.compile(
    r"""(?:--)?\[(=*)\[.*?\]\1\] | --[^\n]* | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \.\.\. | ~= | \d[eE]\+
    | (?P<operator> \.\. | // | << | >> | [+&|#] | ~[ ]? ) | (?P<attribute> [ ]<(?:close|const)> )""",
    re.VERBOSE | re.DOTALL,
)


def formatted(source: str, path: Path) -> str:
    operators: list[str] = []

    def hide(token: re.Match[str]) -> str:
        if token["operator"]:
            operators.append(token[0].strip())
            return {"~": "#", "#": "#", "~ ": "+ "}.get(token[0], ".." if len(token[0]) == 2 else "+")
        return f"__{token[0][2:-1]}_" if token["attribute"] else token[0]

    def restore(token: re.Match[str]) -> str:
        return operators.pop(0) if token["operator"] else token[0]

    command = ["stylua", "--stdin-filepath", str(path), "-"]
    output = subprocess.run(command, input=TOKEN.sub(hide, source), stdout=subprocess.PIPE, text=True, check=True)
    return re.sub(r"__(close|const)_\b", r" <\1>", TOKEN.sub(restore, output.stdout))


def main(arguments: list[str]) -> int:
    only_check = "--check" in arguments
    unformatted = 0
    for path in (Path(argument) for argument in arguments if argument != "--check"):
        source = path.read_text()
        result = formatted(source, path)
        if result != source and only_check:
            print(f"{path}: not formatted; run scripts/lint --fix")
            unformatted += 1
        elif result != source:
            path.write_text(result)
    return 1 if unformatted else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
