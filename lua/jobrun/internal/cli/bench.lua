-- jobrun bench: runs networks.bench, in a run directory that is removed unless --dir names it.
local arguments = require "jobrun.internal.cli.arguments"
local fs = require "jobrun.internal.base.fs"
local hosts = require "jobrun.internal.ssh.hosts"
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"

local bench = lazy "networks.bench"
local description = lazy "jobrun.internal.config.description"
local plain = lazy "jobrun.internal.data.plain"
local plan = lazy "jobrun.internal.plan"
local front = lazy "jobrun.internal.supervisor.front"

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
  local job = { name = "bench", network = "bench", launch = { dir = scratch } }
  request.command, request.root = "run", plain.to_trusted_node(job, { name = "jobrun bench", layer = 1 })
  local hooks = tree.map(request.root)
  tree.put(hooks, "configure", { value = bench.configure, source = hooks.source })
  tree.put(request.root, "hooks", hooks)
  local status = front.launch(request, function()
    local job_read = description.read(request)
    return hosts.dispatch_for(job_read) or plan.runs(job_read)
  end)
  if status == 0 then
    fs.remove_folder(scratch)
  end
  return status
end
