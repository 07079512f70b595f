"""Descriptions that pass a limit or go in a circle: file name, content, and what the refusal says."""

from typing import Callable


def doubling(first: str, level: str) -> str:
    return f"k0: {first}\n" + "".join(
        f"k{n}: {level.replace('THIS', f'k{n}').replace('LAST', f'k{n - 1}')}\n" for n in range(1, 80)
    )


def chain(length: int, last: str) -> str:
    return "".join(f"k{n}: ${{k{n + 1}}}\n" for n in range(length)) + f"k{length}: {last}"


OVERSIZED: dict[str, tuple[str, Callable[[], str], str]] = {
    "file size": ("c.yaml", lambda: "#" * (17 << 20), "larger than 16 MiB"),
    "YAML values": ("c.yaml", lambda: "a: [" + "1," * 5_000_000 + "]", "more than 1000000 keys and values"),
    "JSON values": ("c.json", lambda: "[" + "1," * 5_000_000 + "1]", "more than 1000000 keys and values"),
    "YAML nesting": ("c.yaml", lambda: "a: " + "[" * 5_000_000, "more than 100 levels"),
    "JSON nesting": ("c.json", lambda: "[" * 100_000, "more than 100 levels"),
    "Lua nesting": (
        "c.lua",
        lambda: "local t = {} for _ = 1, 1e5 do t = { a = t } end return t",
        "more than 100 levels",
    ),
    "Lua sharing": ("c.lua", lambda: "local t = {} for _ = 1, 80 do t = { a = t, b = t } end return t", "the limit"),
    "directives": ("c.yaml", lambda: "".join(f"%TAG !a{n}! x\n" for n in range(100_000)), "1000 %TAG"),
    "aliases": ("c.yaml", lambda: doubling("&k0 [1]", "&THIS [*LAST, *LAST]"), "the limit"),
    "text templates": ("c.yaml", lambda: doubling("abc", "${LAST}${LAST}"), "32 MiB of text"),
    "list templates": ("c.yaml", lambda: doubling("[1]", "['${LAST}', '${LAST}']"), "the limit"),
    "template nesting": ("c.yaml", lambda: "a: " + "${" * 50_000 + "}" * 50_000, "more than 100 deep"),
    "template chain": ("c.yaml", lambda: chain(5000, "1"), "more than 1000 templates"),
    "template cycle": ("c.yaml", lambda: chain(500, "${k0}"), "cycle"),
    "eval loop": ("c.yaml", lambda: "a: ${eval:(function() while true do end end)()}", "the limit"),
    "eval recursion": (
        "c.yaml",
        lambda: "a: ${eval:(function(f) return f(f) end)(function(f) return 1 + f(f) end)}",
        "eval",
    ),
    "eval memory": ("c.yaml", lambda: "a: ${eval:('x'):rep(1e9)}", "more than 64 MiB"),
    "eval pattern": ("c.yaml", lambda: "a: ${eval:('a'):rep(100):find(('a*'):rep(30) .. 'b')}", "too long"),
    "sweep": ("c.yaml", lambda: "sweep:\n" + "".join(f"  +k{n}: [1, 2]\n" for n in range(70)), "the limit is 10000"),
}
