-- jobrun doctor --hosts: runs the doctor on each host, where it also tries the links to the others.
local arguments = require "jobrun.internal.cli.arguments"
local description = require "jobrun.internal.config.description"
local front = require "jobrun.internal.supervisor.front"
local help = require "jobrun.internal.cli.help"
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local session = require "jobrun.internal.ssh.session"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local target = require "jobrun.internal.ssh.target"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local doctor_hosts = {}

local SECONDS_TO_CONNECT = 3
local SETTINGS = { ["launch.hosts"] = true, ["launch.hostfile"] = true, ["launch.ssh"] = true }

---@param endpoints jobrun.Endpoint[]
---@return integer[] sockets On their way.
local function connect_to_all(endpoints)
  local sockets = {}
  for _, endpoint in ipairs(endpoints) do
    sockets[#sockets + 1] = net.connect(endpoint.address, endpoint.port)
  end
  return sockets
end

---@param sockets integer[] They are closed.
---@param deadline number
---@return string? address Of the first that connects.
local function first_to_connect(sockets, deadline)
  local found
  for _, fd in ipairs(sockets) do
    found = found or net.wait(fd, math.max(deadline - system.clock(), 0), true) and net.ends(fd).peer_address
    net.close(fd)
  end
  return found or nil
end

---On a host. The kernel answers for a listener, so nothing is accepted.
---@type jobrun.Examination
function doctor_hosts.links()
  local listener, reason = net.listen("")
  local record = listener and leader_record.write(net.ends(listener).port, nil, nil, ssh_node.reached_at())
  ssh_node.tell { kind = "listens", record = record or "" }
  local names, sockets = {}, {}
  for index, written in ipairs(ssh_node.hear().records) do
    local name, theirs = written:match("^(%S+) (.+)$")
    if name and index ~= ssh_node.place.index + 1 then
      table.insert(names, name)
      table.insert(sockets, connect_to_all(leader_record.read(theirs) or {}))
    end
  end
  local reached, missed, deadline = {}, {}, system.clock() + SECONDS_TO_CONNECT
  for index, name in ipairs(names) do
    local address = first_to_connect(sockets[index], deadline)
    table.insert(address and reached or missed, address and ("%s at %s"):format(name, address) or name)
  end
  -- The others may still be trying this one.
  ssh_node.tell { kind = "joined" }
  ssh_node.hear()
  local finding = "it reaches " .. (reached[1] and text.series(reached) or "no other host")
  if missed[1] then
    return finding, ("it can't reach %s; allow TCP on all ports between the hosts"):format(text.series(missed))
  end
  return finding, reason and "it can't listen: " .. reason
end

---In a task.
---@param sessions jobrun.SshSession[]
---@param kind string
local function wait_until_all_tell(sessions, kind)
  for _, each in ipairs(sessions) do
    loop.wait_until(function()
      return each.told[kind] or each.ending or loop.stop_signal()
    end)
  end
end

---In a task.
---@param found jobrun.SshTarget
---@return jobrun.SshSession[] sessions
---@return string[] reports
local function visit(found)
  local sessions, reports, records = {}, {}, {}
  for index = 1, #found.hosts do
    local each = session.new(found, index - 1)
    sessions[index], reports[index] = each, ""
    function each.on_open()
      each:send { kind = "go", records = {} }
    end
    function each.on_message(message)
      reports[index] = reports[index] .. (message.kind == "output" and message.text or "")
    end
    loop.start_task(function()
      each:run()
    end)
  end
  wait_until_all_tell(sessions, "listens")
  for index, each in ipairs(sessions) do
    records[index] = each:is_open() and each.told.listens and each.host .. " " .. each.told.listens.record or ""
  end
  for _, awaited in ipairs { "joined", "nothing more" } do
    for _, each in ipairs(sessions) do
      each:send { kind = "go", records = records }
    end
    wait_until_all_tell(sessions, awaited)
  end
  supervisor.end_descendants()
  return sessions, reports
end

---In a task.
---@param found jobrun.SshTarget
---@return integer status
local function examine_all(found)
  local sessions, reports = visit(found)
  if loop.stop_signal() then
    return 128 + loop.stop_signal()
  end
  local problems = 0
  for index, each in ipairs(sessions) do
    local report, ending = ("%s:\n%s"):format(each.host, reports[index]), assert(each.ending)
    if ending.code ~= 0 then
      report = ("%sPROBLEM: %s\n"):format(report, ending.problem or ("the doctor ended with status " .. ending.code))
    end
    problems = problems + select(2, report:gsub("\n *PROBLEM: ", ""))
    supervisor.show("stdout", sessions, report .. "\n")
  end
  local verdict = problems == 0 and "no problems" or text.count(problems, "problem")
  supervisor.show("stdout", sessions, ("%s on %s\n"):format(verdict, text.count(#sessions, "host")))
  return problems > 0 and 1 or 0
end

---@param words string[]
---@return integer status
function doctor_hosts.examine(words)
  local request, names_hosts = arguments.parse("doctor", words), false
  local has_more = request.config or request.version or request.sweeps[1]
  for _, override in ipairs(request.overrides) do
    has_more = has_more or not SETTINGS[override.key]
    names_hosts = names_hosts or override.key ~= "launch.ssh"
  end
  if has_more or not names_hosts then
    local usage = help.of_command("doctor"):match("^(.-)\n\n")
    user_error.raise("unexpected argument in %s\n%s", text.quote(table.concat(words, " ")), usage)
  end
  request.root = tree.map { source = { name = "jobrun doctor", layer = 1 } }
  return front.launch(request, function()
    local found = assert(target.of(description.read(request)))
    return function()
      return examine_all(found)
    end
  end)
end

return doctor_hosts
