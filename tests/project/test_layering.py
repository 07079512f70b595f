"""scripts/check_layers.py, on a small tree with one fault at a time. scripts/lint runs it on the real one."""

import subprocess
import sys

import pytest
from harness import ROOT

INTERNAL = "lua/jobrun/internal"
SOUND_TREE = {
    "docs/lua-api.md": "| `jobrun` | not `jobrun.extra` |\n| `jobrun.nn`, `jobrun.launchers` | more |\n",
    "include/jobrun.h": "",
    "lua/jobrun/init.lua": 'local tensor = require "jobrun.tensor"',
    "lua/jobrun/launchers.lua": 'local text = require "jobrun.internal.base.text"',
    "lua/jobrun/nn.lua": 'return {\n  text = require "jobrun.internal.base.text",\n}',
    f"{INTERNAL}/base/text.lua": 'local system = lazy "jobrun.internal.c.system"',
    f"{INTERNAL}/cli/main.lua": 'local bench = require "networks.bench"',
    f"{INTERNAL}/plan/init.lua": 'local launchers = require "jobrun.launchers"',
    "lua/meta/system.lua": "",
    "lua/networks/bench.lua": 'local jobrun = require "jobrun"',
    "src/base/error.h": "#include <stdio.h>",
    "src/comm/net/net.h": '#include "base/error.h"\n#include "jobrun.h"',
    "src/main.c": '#include "script/script.h"',
    "src/script/script.c": '{"jobrun.internal.c.system", jr_open_system},\n{"jobrun.tensor", jr_open_tensor},',
    "src/script/script.h": '#include <lua.h>\n#include "comm/net/net.h"',
}
PLAN = "jobrun.internal.plan"
TEXT = "jobrun.internal.base.text"
BACK_TO_PLAN = f"internal/base may not use internal/plan ({PLAN})"
INSIDE = f"{TEXT} is imported inside a function; move it to the top of the file"


def check(root, files):
    for name, content in {**SOUND_TREE, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    result = subprocess.run([sys.executable, ROOT / "scripts/check_layers.py", root], capture_output=True, text=True)
    assert result.stderr == ""
    return result.returncode, result.stdout


@pytest.mark.parametrize(
    "source",
    [
        f'local text = require "{TEXT}"',
        f'-- require "{PLAN}"',
        f'--[==[\nrequire "{PLAN}" ]]\n]==]',
        f"local hint = \"write require('{PLAN}')\"",
        f'local example = [[\nrequire "{PLAN}"]]',
        f'options.require "{PLAN}"',
        'local function load(name) return require("jobrun.internal." .. name) end',
        f'local function f() for _ = 1, 2 do repeat until true end end\nlocal text = require "{TEXT}"',
        f'local word = "function" -- function\nif word then require "{TEXT}" end',
    ],
)
def test_sound_code_passes(tmp_path, source):
    assert check(tmp_path, {f"{INTERNAL}/base/new.lua": source}) == (0, "")


@pytest.mark.parametrize(
    "name, source, line, problem",
    [
        (f"{INTERNAL}/base/new.lua", f'-- A comment.\n\nlocal plan = require "{PLAN}"', 3, BACK_TO_PLAN),
        (f"{INTERNAL}/base/new.lua", f'local make = require("{PLAN}").make', 1, BACK_TO_PLAN),
        (f"{INTERNAL}/base/deep/new.lua", f"local plan = lazy '{PLAN}'", 1, BACK_TO_PLAN),
        (f"{INTERNAL}/base/new.lua", f'local name = "a" .. require "{PLAN}".name', 1, BACK_TO_PLAN),
        (
            f"{INTERNAL}/plan/new.lua",
            'require "jobrun.nn"',
            1,
            "internal/plan may not use the public modules (jobrun.nn)",
        ),
        (
            f"{INTERNAL}/platform/new.lua",
            'require "jobrun.launchers"',
            1,
            "internal/platform may not use jobrun.launchers (jobrun.launchers)",
        ),
        ("lua/jobrun/launchers.lua", f'require "{PLAN}"', 1, f"jobrun.launchers may not use internal/plan ({PLAN})"),
        (
            "lua/jobrun/nn.lua",
            'require "networks.bench"',
            1,
            "the public modules may not use networks (networks.bench)",
        ),
        (
            "lua/networks/new.lua",
            'require "jobrun.internal.cli.main"',
            1,
            "networks may not use internal/cli (jobrun.internal.cli.main)",
        ),
        (f"{INTERNAL}/extra/new.lua", "", 1, "internal/extra is in no list of layers"),
        (f"{INTERNAL}/new.lua", "", 1, "internal/new.lua is in no list of layers"),
        ("lua/jobrun/extra/new.lua", "", 1, "jobrun/extra is in no list of layers"),
        ("lua/extra/new.lua", "", 1, "extra is in no list of layers"),
        ("lua/jobrun/extra.lua", "", 1, "jobrun.extra is public, but docs/lua-api.md doesn't list it"),
        ("lua/jobrun/datasets/new.lua", "", 1, "jobrun.datasets.new is public, but docs/lua-api.md doesn't list it"),
        (f"{INTERNAL}/cli/new.lua", f'lazy "{TEXT}s"', 1, f"there is no module {TEXT}s"),
        (f"{INTERNAL}/cli/new.lua", 'require "jobrun.internal.c.net"', 1, "there is no module jobrun.internal.c.net"),
        (f"{INTERNAL}/cli/new.lua", f'return function()\n  return require "{TEXT}"\nend', 2, INSIDE),
        (f"{INTERNAL}/cli/new.lua", f'function f()\n  if x then end\n  lazy "{TEXT}"\nend', 3, INSIDE),
        ("src/base/new.c", '\n#include "comm/net/net.h"', 2, "base may not use comm (comm/net/net.h)"),
        ("src/cuda/new.cu", "#  include <script/script.h>", 1, "cuda may not use script (script/script.h)"),
        ("src/extra/new.c", "", 1, "extra is in no list of layers"),
        ("src/os/new.c", '#include "base/gone.h"', 1, "there is no header base/gone.h in src/ or include/"),
        (
            "src/os/new.c",
            '#include "../script/script.h"',
            1,
            "there is no header ../script/script.h in src/ or include/",
        ),
        ("src/main.c", "#include <lua.h>", 1, "main.c may not include lua.h; only script may"),
        ("src/os/new.h", '#include "lauxlib.h"', 1, "os may not include lauxlib.h; only script may"),
        ("src/os/new.c", "#include <lua5.4/lualib.h>", 1, "os may not include lualib.h; only script may"),
    ],
)
def test_a_fault_is_named_at_its_line(tmp_path, name, source, line, problem):
    assert check(tmp_path, {name: source}) == (1, f"{name}:{line}: {problem}\n")
