-- From a job's settings to the hosts that get a node, and how they are reached.
local fs = require "jobrun.internal.base.fs"
local host_list = require "jobrun.internal.config.host_list"
local identity = require "jobrun.internal.plan.identity"
local node_count = require "jobrun.internal.config.node_count"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local variables = require "jobrun.internal.ssh.variables"

local target = {}

---@class jobrun.SshTarget
---@field hosts jobrun.Host[] The first is node 0.
---@field least integer How many of them the job needs.
---@field is_partial? boolean The description is only on the hosts, and may need fewer.
---@field command string[] ssh.
---@field words string[] For jobrun on each host.
---@field variables {name: string, value: string}[]
---@field heartbeat_timeout number

---@param job jobrun.Description
---@return table<string, jobrun.Node> given The settings that matter here, unless they are absent.
local function read_settings(job)
  local draft, given = job:draft {}, {}
  local resolver = job:resolver(draft.root, draft.declarations, {})
  local function read(keys)
    for key in keys:gmatch("%S+") do
      local node = resolver:get("launch." .. key)
      given[key] = node and not tree.is_absent(node) and node or nil
    end
    job.problems:raise_any()
  end
  read "hosts hostfile"
  if next(given) then
    read "ssh nodes node_rank ranks_per_node attach heartbeat_timeout"
  end
  return given
end

---@param node jobrun.Node
---@return boolean
local function is_typed(node)
  return node.source.name:find("^command line") ~= nil
end

---@param given table<string, jobrun.Node>
---@param problems jobrun.Problems
---@return "hosts"|"hostfile" key The one from the later layer.
local function chosen_key(given, problems)
  if not (given.hosts and given.hostfile) then
    return given.hosts and "hosts" or "hostfile"
  end
  local lead = tree.layer(given.hosts) - tree.layer(given.hostfile)
  if lead == 0 or is_typed(given.hosts) and is_typed(given.hostfile) then
    problems:raise_at(
      given.hostfile,
      "launch.hostfile",
      "launch.hosts is set too; give the one that you mean as a flag"
    )
  end
  return lead > 0 and "hosts" or "hostfile"
end

---@param listed jobrun.Host[]
---@param nodes jobrun.Node
---@param problems jobrun.Problems
---@return jobrun.Host[] hosts
---@return integer least
local function hosts_to_use(listed, nodes, problems)
  local most, least = node_count.of(nodes.value)
  if most == 1 and not is_typed(nodes) then
    return listed, #listed
  elseif #listed < (least or most) then
    local message = "the job needs %s, and has %s; name more, or give --nodes %d"
    problems:raise_at(
      nodes,
      "launch.nodes",
      message:format(text.count(least or most, "node"), text.count(#listed, "host"), #listed)
    )
  elseif least then
    return listed, least
  elseif #listed > most and not is_typed(nodes) then
    problems:warn_at(nodes, "launch.nodes", ("only the first %d of the %d hosts are used"):format(most, #listed))
  end
  return table.move(listed, 1, most, 1, {}), most
end

---@param hosts jobrun.Host[]
---@param ranks jobrun.Node
---@param problems jobrun.Problems
local function check_ranks_matter(hosts, ranks, problems)
  for _, host in ipairs(hosts) do
    if (host.slots or ranks.value) == ranks.value then
      return
    end
  end
  if is_typed(ranks) and tree.layer(ranks) > 1 then
    problems:warn_at(ranks, "launch.ranks_per_node", "every host has its slots, and starts that many ranks")
  end
end

---@return string[] words This command's own, which each host repeats.
local function own_words()
  local words = {}
  for word in assert(fs.read("/proc/self/cmdline")):gmatch("([^\0]*)\0") do
    table.insert(words, word)
  end
  return table.move(words, 2, #words, 1, {})
end

---@param job jobrun.Description
---@param files? jobrun.Node For a resume: those that its hooks come from.
---@return jobrun.SshTarget? target Nil if the job is for this machine, or for the launcher that has started it.
function target.of(job, files)
  local given, problems, config = read_settings(job), job.problems, job.request.config
  if not next(given) then
    return nil
  end
  local key = chosen_key(given, problems)
  local launcher = not is_typed(given[key])
    and given.attach.value ~= "never"
    and identity.attachment(job.request.parent)
  if launcher and launcher.size then
    return nil
  elseif given.node_rank.value ~= 0 then
    problems:raise_at(given.node_rank, "launch.node_rank", "the order of the hosts gives each its number")
  elseif config and fs.kind(config) == "other" then
    user_error.raise("each host reads the config itself, and %s is no file; save it as one", config)
  end
  local listed = key == "hosts" and assert(host_list.parse(given.hosts.value))
    or host_list.read(fs.expand_home(given.hostfile.value))
  local found = { command = { "ssh" }, words = own_words(), heartbeat_timeout = given.heartbeat_timeout.value }
  found.hosts, found.least = hosts_to_use(listed, given.nodes, problems)
  check_ranks_matter(found.hosts, given.ranks_per_node, problems)
  for index, word in ipairs(given.ssh and given.ssh.items or {}) do
    found.command[index] = fs.expand_home(word.value)
  end
  found.variables = variables.for_job({ job.merged, files }, found.words)
  return found
end

return target
