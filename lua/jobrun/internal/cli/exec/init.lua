-- jobrun exec: runs any program on each rank, by turning torchrun's flags into a description.
local arguments = require "jobrun.internal.cli.arguments"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local address = lazy "jobrun.internal.platform.address"
local first_or_repeated = lazy "jobrun.internal.plan.first_or_repeated"
local gpu_count = lazy "jobrun.internal.platform.gpu_count"
local description = lazy "jobrun.internal.config.description"
local display = lazy "jobrun.internal.cli.exec.display"
local hosts = lazy "jobrun.internal.ssh.hosts"
local identity = lazy "jobrun.internal.plan.identity"
local load_code = lazy "jobrun.internal.config.load_code"
local make_sweep = lazy "jobrun.internal.cli.exec.sweep"
local net = lazy "jobrun.internal.c.net"
local other_accelerators = lazy "jobrun.internal.platform.other_accelerators"
local parse = lazy "jobrun.internal.cli.exec.parse"
local spark = lazy "jobrun.internal.cli.exec.spark"
local ssh_node = lazy "jobrun.internal.platform.ssh_node"
local front = lazy "jobrun.internal.supervisor.front"
local tree = lazy "jobrun.internal.data.tree"

local DEFAULT_PORTS = { static = 29500, c10d = 29400, spark = 30001 }
local TRUTHS = {
  ["1"] = true,
  ["true"] = true,
  t = true,
  yes = true,
  y = true,
  ["0"] = false,
  ["false"] = false,
  f = false,
  no = false,
  n = false,
}
local LOCAL_RANK_FLAGS = { hyphen = "--local-rank", underscore = "--local_rank" }

---@param request jobrun.Request
---@return string
local function python_of(request)
  local python = os.getenv("PYTHON_EXEC") or "python3"
  for _, override in ipairs(request.overrides) do
    if override.key == "launch.python" then
      python = fs.expand_home(override.typed)
    end
  end
  return python
end

---@param line jobrun.ExecLine
---@param python string
---@param has_templates boolean
---@return string[]
local function command_of(line, python, has_templates)
  local given, program = line.given, assert(line.program)
  if given.module and given["no-python"] then
    user_error.raise("--module and --no-python contradict each other")
  elseif given.module then
    return { python, "-u", "-m", program }
  elseif given["no-python"] or not (program:find("%.py$") or given["run-path"]) then
    return { program }
  elseif not fs.kind(program) and not (has_templates and program:find("${", 1, true)) then
    user_error.raise("there is no %s%s", text.quote(program), fs.spelling_hint(program))
  end
  return { python, "-u", program }
end

---@param written? string
---@return integer|string|nil
local function nodes_of(written)
  if not written or written:find("^%d+:%d+$") and written ~= "1:1" then
    return written
  end
  local nodes = written == "1:1" and 1 or math.tointeger(tonumber(written))
  if not nodes then
    user_error.raise("--nnodes takes a number or MIN:MAX, found %s", text.quote(written))
  end
  return nodes
end

---@param written? string
---@return integer?
local function port_of(written)
  local port = math.tointeger(tonumber(written))
  if written and not (port and port >= 0 and port <= 65535) then
    user_error.raise("--master-port takes a port, found %s", text.quote(written))
  end
  return port
end

---@param given table<string, string>
---@param is_attached boolean
---@return string?
local function rendezvous_of(given, is_attached)
  local endpoint, default_port =
    given["rdzv-endpoint"], DEFAULT_PORTS[given["main-py-relpath"] and "spark" or given["rdzv-backend"] or "static"]
  ---@type string?, integer?
  local host, port = given["master-addr"], port_of(given["master-port"])
  if endpoint and endpoint ~= "" then
    host, port = address.split(endpoint)
    if not host then
      user_error.raise("--rdzv-endpoint takes HOST:PORT, found %s", text.quote(endpoint))
    end
  elseif not host and (is_attached or not port and (os.getenv("MASTER_ADDR") or os.getenv("SLURM_JOB_ID"))) then
    return nil
  end
  return "tcp://" .. address.join(host or "127.0.0.1", port or default_port)
end

---@param given table<string, string>
---@param key string
---@return string?
local function rendezvous_option(given, key)
  return ("," .. (given["rdzv-conf"] or "")):match(",%s*" .. key .. "=([^,]+)")
end

---@param given table<string, string>
---@param attachment? jobrun.Attachment
---@return integer|string
local function ranks_of(given, attachment)
  -- Where flags describe the nodes, so does torchrun's default.
  local is_launchers = attachment and not (attachment.is_node and (given.nnodes or not attachment.size))
  local wanted = given["nproc-per-node"] or is_launchers and "auto" or 1
  if given["nproc-per-node"] ~= "auto" then
    return wanted
  end
  local has_gpus = gpu_count.is_worthwhile() and gpu_count.visible() > 0
  local others = not has_gpus and other_accelerators()
  if others then
    local warning = "jobrun: warning: this machine has accelerators of %s, which jobrun can't count, so auto starts one rank for each core; "
      .. "give --nproc-per-node their number\n"
    io.stderr:write(warning:format(others))
  end
  return has_gpus and "gpu" or "cpu"
end

---@param given table<string, string>
---@param name string
---@return string?
local function dir_of(given, name)
  local parent = given["log-dir"]
  if not parent and fs.is_writable(fs.kind("runs") and "runs" or ".") then
    return nil
  end
  parent = parent or os.getenv("TMPDIR") or "/tmp"
  return ("%s/%s-%s-%06x"):format(parent, name, os.date("%Y%m%d-%H%M%S"), system.random() >> 8)
end

---@param host? string
---@return string?
local function interface_of(host)
  if not host then
    return nil
  end
  local found = (net.resolve(host) or {})[1]
  local interface = found and address.interface_of(found)
  if not interface then
    user_error.raise("--local-addr %s is no address of this machine", text.quote(host))
  end
  return interface
end

---@param line jobrun.ExecLine
---@param request jobrun.Request
---@return jobrun.Node
local function describe(line, request)
  local given, name = line.given, text.excerpt((fs.stem(assert(line.program))))
  local attachment, nodes, rendezvous, master_address
  if not (given.standalone or table.concat(line.own, " "):find("--attach=never", 1, true)) then
    attachment = identity.attachment(request.parent)
  end
  nodes = given.standalone and 1 or nodes_of(given.nnodes)
  if nodes and nodes ~= 1 then
    rendezvous = rendezvous_of(given, (attachment or ssh_node.place) ~= nil)
  elseif not (attachment or ssh_node.place) then
    master_address = given["master-addr"]
  end
  local launch = {
    print = "all",
    bind = given["numa-binding"],
    attach = given.standalone and "never",
    ranks_per_node = ranks_of(given, attachment),
    nodes = nodes,
    rendezvous = rendezvous,
    id = given["rdzv-id"] or name,
    grace = given["shutdown-timeout"] or os.getenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT"),
    join_timeout = rendezvous_option(given, "join_timeout") or rendezvous_option(given, "timeout"),
    last_call = rendezvous_option(given, "last_call_timeout"),
    interface = interface_of(given["local-addr"]),
    dir = dir_of(given, name),
    env = { ROLE_NAME = given.role, MASTER_ADDR = master_address },
  }
  local source = { name = "command line", layer = 1, is_word = true }
  local command = command_of(line, python_of(request), #request.sweeps > 0)
  local root = plain.to_node({ name = name, command = command, launch = launch }, {
    source = source,
    report = function(_, problem)
      user_error.raise("command line: %s", problem)
    end,
  })
  local spelling = given["pass-local-rank"] or given["main-py-relpath"] and "underscore"
  if spelling then
    local flag = LOCAL_RANK_FLAGS[spelling]
    if not flag then
      user_error.raise("--pass-local-rank takes hyphen or underscore")
    end
    root = tree.copy(root)
    root.fields.command = tree.copy(root.fields.command)
    table.insert(root.fields.command.items, { value = flag .. "=${rank:local}", source = source })
  end
  return root
end

---@param line jobrun.ExecLine
---@param request jobrun.Request
---@return jobrun.Plan
local function make_plan(line, request)
  local given, backend = line.given, line.given["rdzv-backend"] or "static"
  if backend ~= "static" and backend ~= "c10d" then
    user_error.raise("--rdzv-backend %s is not supported; c10d needs no server of its own", text.quote(backend))
  end
  request.root = describe(line, request)
  if given.hooks then
    request.root, request.hooks_file = tree.copy(request.root), fs.absolute(given.hooks)
    tree.put(request.root, "hooks", load_code.hooks_file(given.hooks))
  end
  request.args = given["main-py-relpath"] and spark.complete(line.args) or line.args
  if #request.sweeps > 0 then
    make_sweep(request, line)
  end
  request.is_exec, request.adjust_output = true, display(given)
  request.leaves_node_rank_open = backend == "c10d"
  local is_host = TRUTHS[(rendezvous_option(given, "is_host") or ""):lower()]
  request.never_leads = is_host == false
  if backend == "c10d" and is_host then
    request.leaves_node_rank_open = false
    table.insert(request.overrides, { key = "launch.node_rank", typed = "0", source = request.root.source })
  end
  local port = port_of(given["master-port"])
  if not given.standalone and port ~= 0 then
    request.master_port = port
  end
  local job = description.read(request)
  local dispatch = hosts.dispatch_for(job)
  if dispatch then
    return dispatch
  end
  local runs = first_or_repeated(job)
  local run = runs[1]
  if run.master_port then
    local _, reason = system.free_port(run.master_port)
    if reason then
      user_error.raise("--master-port %d: %s; leave the flag out to get a free port", run.master_port, reason)
    end
  end
  return runs
end

---@param line jobrun.ExecLine
---@return string[] words Without those that place a node, which a requeue may change.
local function lasting_words(line)
  local words = { line.given.hooks or "" }
  for _, word in ipairs(line.own) do
    if not (word:find("^%-%-node%-rank=") or word:find("^%-%-rendezvous=")) then
      table.insert(words, word)
    end
  end
  table.insert(words, line.program)
  return table.move(line.args, 1, #line.args, #words + 1, words)
end

---@param words string[]
---@return integer status
return function(words)
  local line = parse(words)
  local request = arguments.parse("exec", line.own)
  if request.help or not line.program then
    return arguments.answer_help(request) or 0
  end
  request.command, request.invocation = "run", arguments.invocation(lasting_words(line))
  return front.launch(request, function()
    return make_plan(line, request)
  end)
end
