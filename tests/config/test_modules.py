"""Where `require` finds a job's modules."""


def test_network_and_hooks_are_found_beside_the_config_before_the_working_directory(jobrun):
    network = 'return {{ new = function(opt) return {{ train = function() print("{}", opt.size) end }} end, options = {{ size = {{ type = "integer", default = 3 }} }} }}'
    jobrun.write("exp/networks/net.lua", network.format("beside"))
    jobrun.write("networks/net.lua", network.format("cwd"))
    jobrun.write("networks/patchnet.lua", network.format("mine"))
    jobrun.write("my_hooks.lua", 'return { setup = function() print "hooked" end }')
    config = jobrun.write("exp/c.yaml", "network: net\nhooks: my_hooks")
    assert jobrun(config).out == "hooked\nbeside\t3\n"
    assert jobrun(config, "network=patchnet", "size=4").out == "hooked\nmine\t4\n"


def test_lua_path_and_c_rocks_are_honoured(jobrun):
    jobrun.write("elsewhere/mine.lua", "return 42")
    job = jobrun.job('print(require "mine", require("lpeg").R("09"):match "7")')
    assert jobrun.run(2, job, env={"LUA_PATH": "elsewhere/?.lua;;"}).out == "42\t2\n"
    assert "lpeg" in jobrun(job, env={"LUA_PATH": "elsewhere/?.lua", "LUA_CPATH": "none/?.so"}, status=1).err
