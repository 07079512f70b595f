"""Jobs whose ranks run a `command`."""

import json


def test_a_command_gets_its_words_variables_and_config(jobrun):
    script = 'printf "%s|" "$RANK" "$WORLD_SIZE" "$SHARD" "$@"; test -n "$MASTER_PORT" && grep -c ^...lr.:.0.25 "$JOBRUN_CONFIG"'
    config = {
        "lr": 0.25,
        "sizes": [1, 2],
        "command": ["sh", "-c", script, "sh", "--lr=${lr}", "${sizes}", "r${rank:global}", "${env:ODD}"],
        "launch": {"env": {"SHARD": "${eval:${rank:local} * 10}"}},
    }
    odd = "$(touch x); ${rank:global}"
    jobrun.run(2, jobrun.write("c.json", json.dumps(config)), "--", "*", env={"ODD": odd})
    for rank in range(2):
        assert jobrun.log(rank) == f"{rank}|2|{rank * 10}|--lr=0.25|1|2|r{rank}|{odd}|*|1\n"


def test_a_command_is_expanded_after_configure(jobrun):
    job = 'return { lr = 1, command = { "echo", "${lr}" }, hooks = { configure = function(opt) opt.lr = 2; table.insert(opt.command, "r${rank:global}") end } }'
    assert jobrun(jobrun.write("c.lua", job)).out == "2 r0\n"


def test_a_missing_program_is_named(jobrun):
    assert (
        "cannot run 'no-such-program'" in jobrun(jobrun.write("c.yaml", "command: [no-such-program]"), status=127).err
    )
