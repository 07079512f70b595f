-- jobrun bench: runs networks.bench, in a run directory that is removed unless --dir names it.
local arguments = require "jobrun.cli.arguments"
local fs = require "jobrun.base.fs"
local system = require "jobrun.native.system"
local tree = require "jobrun.data.tree"

---@param words string[]
---@return integer status
return function(words)
  local list = { "bench" }
  for _, word in ipairs(words) do
    list[#list + 1] = word == "--json" and "json=true" or word
  end
  local request = arguments.parse("bench", list)
  request.config, request.late_flags = nil, {}
  if request.help then
    return arguments.answer_help(request) or 0
  end
  local scratch = ("%s/jobrun-bench-%08x"):format(os.getenv("TMPDIR") or "/tmp", system.random())
  local description = { name = "bench", network = "bench", launch = { dir = scratch } }
  request.command, request.root =
    "run", require("jobrun.data.plain").to_trusted_node(description, { name = "jobrun bench", layer = 1 })
  local hooks = tree.map(request.root)
  tree.put(hooks, "configure", { value = require("networks.bench").configure, source = hooks.source })
  tree.put(request.root, "hooks", hooks)
  local status = require("jobrun.run.launcher").launch(request, function()
    return require("jobrun.job.plan").runs(require("jobrun.job.description").read(request))
  end)
  if status == 0 then
    fs.remove_folder(scratch)
  end
  return status
end
