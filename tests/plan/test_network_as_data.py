"""Beside a `command`, `network` is the job's own value."""

import json

import jsonschema
import pytest
import yaml
from cluster import free_port, start_nodes

WITH_OPTIONS = 'return { new = print, options = { size = { type = "pair", default = 3 } } }'


@pytest.mark.parametrize("value", ["resnet50", "torchvision/resnet 50", "", 50, [1, 2], {"depth": 3}])
def test_any_value_is_kept_and_nothing_is_said(jobrun, value):
    result = jobrun.run(1, jobrun.write("c.yaml", f"network: {value!r}\ncommand: ['true']"))
    assert (jobrun.stored_config()["network"], result.err) == (value, "")


def test_it_is_declared_overridden_swept_and_resumed_like_any_key(jobrun):
    config = """
        network: {kind: resnet}
        options: {network.depth: {type: integer, default: 18}}
        command: [echo, '${flags:network}', '${rank:global}']
    """
    assert jobrun.run(1, jobrun.write("c.yaml", config), "network.kind=vit").out == "--kind=vit --depth=18 0\n"
    assert jobrun("resume", jobrun.dir, "network.depth=50").out == "--kind=vit --depth=50 0\n"
    assert jobrun("c.yaml", "--sweep", "network.kind=[a,b]").out == "--kind=a --depth=18 0\n--kind=b --depth=18 0\n"
    assert "did you mean 'network.kind'?" in jobrun("c.yaml", "network.knid=vit", status=2).err
    assert "network.depth: expected an integer" in jobrun("c.yaml", "network.depth=deep", status=2).err
    jsonschema.validate(yaml.safe_load(config), json.loads(jobrun("generate", "schema", "c.yaml").out))


def test_a_lua_network_still_gives_the_command_its_options(jobrun):
    jobrun.write("networks/net.lua", WITH_OPTIONS)
    config = jobrun.write("c.yaml", "network: net\ncommand: [echo, '${size}']")
    assert jobrun.run(1, config).out == "3 3\n"
    assert jobrun("resume", jobrun.dir, "size=4x5").out == "4 5\n"


def test_a_broken_one_gets_a_warning_since_its_options_are_missing(jobrun):
    jobrun.write("networks/net.lua", "return {{{")
    result = jobrun(jobrun.write("c.yaml", "network: net\ncommand: [echo, ran]"))
    assert result.out == "ran\n"
    assert "runs without any options that it declares: cannot load networks.net" in result.err


@pytest.mark.parametrize(
    "value, expected", [('"patchnt"', "did you mean 'patchnet'?"), ("{ depth = 1 }", "expected text, found a map")]
)
def test_it_is_looked_up_once_the_command_is_gone(jobrun, value, expected):
    hooks = "hooks = { configure = function(opt) opt.command = nil end }"
    jobrun.write("c.lua", f'return {{ network = {value}, command = {{ "true" }}, {hooks} }}')
    assert expected in jobrun("c.lua", status=2).err
    assert expected in jobrun("c.lua", "command=null", status=2).err


def test_another_node_takes_node_0s(jobrun):
    rendezvous, nodes = f"tcp://127.0.0.1:{free_port()}", []
    for index, name in enumerate(["first", "second"]):
        config = jobrun.write(f"{index}/c.yaml", f"network: {name}\ncommand: [echo, '${{network}}']")
        nodes += start_nodes(jobrun, (1, 1), config, "--print", "all", rendezvous=rendezvous, only=[index])
    assert [jobrun.finish(node).out for node in nodes] == ["[rank 0] first\n", "[rank 1] first\n"]
