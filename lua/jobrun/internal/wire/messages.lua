-- Every message between supervisors, in full, by its reader. One that doesn't fit ends its connection.
-- A field is a type, with "?" if it may be absent; { list = field }; { by_rank = field }; { one_of = set }; a table of
-- fields; or { maybe = such a table }.
local supervisor = require "jobrun.internal.c.supervisor"
local values = require "jobrun.internal.data.values"

local messages = {}

---Raised whenever a message changes. The handshake's messages only ever gain fields that may be absent.
messages.PROTOCOL = 3

---@param words string
---@param optional? boolean
---@return table field
local function one_of(words, optional)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return { one_of = set, optional = optional }
end

local RANKS = { list = "rank", optional = true }
local FAILURE_KINDS = "error exit signal memory timeout"

-- jobrun.TorchFacts
local TORCH_FACTS = {
  sizes = { list = { name = "string", size = "integer" }, optional = true },
  groups = {
    list = {
      name = "string",
      backend = "string",
      calls = { list = { number = "integer", time = "number", text = "string?", is_pending = "boolean?" } },
    },
    optional = true,
  },
  call = "string?",
  peer = "rank?",
  has_joined = "boolean?",
  waited = "number?",
  gave_up = "boolean?",
  is_mute = "boolean?",
}
local FRAMES = { list = "string", optional = true }

-- jobrun.Look
---@type table<string, string|table>
local LOOK = { stack = { list = "string" }, occasion = one_of "question wait error" }
for name, field in pairs(TORCH_FACTS) do
  LOOK[name] = field
end

-- jobrun.RankState
local RANK_STATE = {
  rank = "rank",
  state = one_of "running busy waiting stopped exited unreachable",
  host = "string?",
  pid = "integer?",
  memory_kib = "integer?",
  waiting_in = "string?",
  waited = "number?",
  awaited = RANKS,
  last_call = "string?",
  calls = "integer?",
  step = "integer?",
  stack = FRAMES,
  raised = "string?",
  kept_others_waiting = "number?",
  waits_in_torch = "boolean?",
  torch = { maybe = TORCH_FACTS, optional = true },
}

-- jobrun.ExitInfo
local EXIT_INFO = {
  rank = "rank",
  pid = "integer",
  code = "byte",
  age = "number",
  failure_kind = one_of(FAILURE_KINDS, true),
  suspicion = one_of("own raised secondary", true),
  is_permanent = "boolean?",
  signal = "byte?",
  peak_kib = "integer?",
  report = "string?",
  reported_code = "byte?",
  fault = one_of("mismatch deadlock peer_exited", true),
  exited_peer = "rank?",
  mismatch_at = "string?",
  stack = "string?",
  waiting_in = "string?",
  awaited = RANKS,
  stderr_tail = "string?",
  has_traceback = "boolean?",
  was_signalled = "boolean?",
  was_spared = "boolean?",
  was_killed = "boolean?",
  teardown = one_of("begun hurried unheard not_begun", true),
  closing_errors = "string?",
  torch = { maybe = TORCH_FACTS, optional = true },
  python_stack = FRAMES,
  torch_cause = "string?",
  gpu_fault = "string?",
}

-- jobrun.LayoutEntry
local LAYOUT_ENTRY = {
  agent = "rank",
  ranks = "rank",
  host = "string",
  node = "rank",
  domain = "rank",
  local_rank = "rank?",
  address = "string?",
  ports = RANKS,
}

---@param fields table
---@param attempt "integer"|"integer?" The second where it holds whichever attempt is running.
---@return table fields
local function from_agent(fields, attempt)
  fields.origin, fields.attempt = "rank", attempt
  return fields
end

messages.readers = {
  acceptor = {
    hello = {
      version = "string",
      protocol = "integer?",
      nonce = "string",
      proof = "string",
      has_token = "boolean",
      id = "string",
      job = "string",
      index = "integer",
      size = "integer",
      ranks = "rank",
      is_one_rank = "boolean",
      local_rank = "rank?",
      host = "string",
      node = "string",
      machine = "string",
      ports = { list = "rank" },
      has_mpi = "boolean",
      problem = "string?",
    },
  },
  connector = {
    challenge = { nonce = "string", version = "string", protocol = "integer?" },
    refusal = {
      refusal_kind = one_of("version job token id size ranks index duplicate full", true),
      reason = "string",
      is_final = "boolean",
    },
    welcome = { proof = "string", index = "rank", heartbeat_timeout = "number" },
  },
  coordinator = {
    beat = {},
    failed = from_agent({
      rank = "rank",
      age = "number",
      failure_kind = one_of(FAILURE_KINDS),
      is_secondary = "boolean?",
      is_torch = "boolean?",
    }, "integer"),
    left = from_agent({ rank = "rank", only_hook = "boolean?" }, "integer"),
    overdue = from_agent({}, "integer"),
    hung = from_agent({ limit = one_of "hang_timeout progress_timeout" }, "integer"),
    paused = from_agent({ is_paused = "boolean" }, "integer"),
    surveyed = from_agent(
      { id = "integer", ranks = { list = RANK_STATE }, silence = "number", awaited = { by_rank = "number" } },
      "integer"
    ),
    done = from_agent({
      ranks = { list = EXIT_INFO },
      problem = "string?",
      grace_ran_out = "boolean?",
      survivors = { list = { pid = "integer", rank = "rank?" } },
      log_errors = { by_rank = "string" },
    }, "integer"),
    ready = from_agent({}, "integer"),
    request = from_agent({ action = one_of "succeed fail", reason = "string" }, "integer"),
    contribution = from_agent({ rank = "rank", text = "string", to_all = "boolean" }, "integer"),
    stop = from_agent({
      signal = "byte",
      at_once = "boolean?",
      is_after_exits = "boolean?",
      only_attempt = "boolean?",
      calls = "integer?",
    }, "integer?"),
    kill = from_agent({}, "integer?"),
    orphaned = from_agent({}, "integer?"),
    idle = from_agent({}, "integer?"),
  },
  -- These all come from the coordinator. One with `to` is for that agent alone.
  agent = {
    beat = {},
    start = {
      attempt = "integer",
      layout = { list = LAYOUT_ENTRY },
      run = "integer",
      dir = "string",
      restarts = "integer",
      counted_restarts = "integer",
      resumed = "boolean",
      nonce = "string",
      port = "rank",
      device = one_of "cpu cuda",
      uses_mpi = "boolean",
      awaits_go = "boolean",
      description = "string",
      args_text = "string",
      choices = { list = "string" },
      replaced = { list = { topic = "string", value = "string?" } },
      probe = "string",
      is_private = "boolean",
      is_afresh = "boolean",
    },
    ["end"] = { attempt = "integer", rank = "rank?", patience = "number?" },
    go = { attempt = "integer" },
    stop = { attempt = "integer", signal = "byte", at_once = "boolean?", only_attempt = "boolean?" },
    stop_at = { attempt = "integer", call = "integer" },
    gathered = { attempt = "integer", texts = { list = "string", optional = true }, problem = "string?" },
    kill = { attempt = "integer" },
    left = { attempt = "integer", ranks = { list = "rank" }, cut_short = { list = "rank" } },
    pause = { attempt = "integer", is_paused = "boolean" },
    survey = { attempt = "integer", id = "integer", depth = one_of "state calls stacks final" },
    waiting = { line = "string", to = "rank?" },
    result = { lines = { list = "string" }, status = "string?" },
    farewell = { code = "byte", reason = "string?", to = "rank?" },
  },
  -- From the process of the job hooks. What is sent to that is read by agent/job_hooks/host.lua.
  job_hooks = {
    request = { action = one_of "succeed fail", reason = "string" },
    returned = {
      problem = "string?",
      command = { list = "string", optional = true },
      variables = { list = { name = "string", value = "string?" }, optional = true },
      decision = one_of("restart fail", true),
      changes = { list = { key = "string", yaml = "string" }, optional = true },
    },
  },
  -- From `import jobrun` in a program.
  program_server = {
    hello = { protocol = "integer", rank = "rank" },
    should_stop = {},
    signal = { number = "byte" },
    step = { step = "integer" },
    gather = { text = "string", to_all = "boolean" },
  },
  -- From a rank's Python, as lines of JSON.
  inspector = {
    hello = { rank = "rank" },
    watching = {},
    look = LOOK,
    waiting = { seconds = "number" },
    finished = {},
  },
  -- Through ssh, to a host. Both ends are the same build.
  relay = {
    beat = {},
    start = {
      words = { list = "string" },
      folder = "string",
      variables = { list = { name = "string", value = "string" } },
      index = "rank",
      slots = { list = "rank" },
      heartbeat_timeout = "number",
      umask = "integer",
    },
    go = { records = { list = "string" } },
    signal = { number = "byte" },
    input = { text = "string?" },
    taken = { bytes = "integer" },
  },
  -- And back. The first six are from the job there, through its relay.
  dispatcher = {
    refusal = { reason = "string" },
    planned = { takes_returns = "boolean", least = "rank?" },
    listens = { record = "string" },
    joined = {},
    dismissed = {},
    reads_input = {},
    beat = {},
    output = { stream = one_of "stdout stderr", text = "string" },
    taken = { bytes = "integer" },
    exit = { code = "byte", signal = "byte?" },
  },
  status_server = { ask = { stacks = "boolean" } },
  status_client = { ranks = { ranks = { list = RANK_STATE } } },
}

local INTEGER_LIMITS = { byte = 256, rank = supervisor.max_world_size }

---@param value any
---@param name string
---@return boolean
local function is_of_type(value, name)
  if name == "integer" then
    return math.type(value) == "integer"
  elseif INTEGER_LIMITS[name] then
    return math.type(value) == "integer" and value >= 0 and value < INTEGER_LIMITS[name]
  end
  return type(value) == name and value == value
end

local fits

---@param value table
---@param item string|table
---@return boolean
local function fits_list(value, item)
  local count = 0
  for _ in pairs(value) do
    count = count + 1
  end
  for index = 1, count do
    if value[index] == nil or not fits(value[index], item) then
      return false
    end
  end
  return true
end

---@param value table
---@param item string|table
---@return boolean
local function fits_by_rank(value, item)
  for rank, other in pairs(value) do
    if not is_of_type(rank, "rank") or not fits(other, item) then
      return false
    end
  end
  return true
end

---@param value table
---@param fields table
---@return boolean
local function fits_fields(value, fields)
  for key in pairs(value) do
    if not fields[key] and key ~= "kind" then
      return false
    end
  end
  for key, field in pairs(fields) do
    if not fits(value[key], field) then
      return false
    end
  end
  return true
end

---@param value any
---@param field string|table
---@return boolean
function fits(value, field)
  if type(field) == "string" then
    local name, optional = field:match("^(%a+)(%??)$")
    return is_of_type(value, name) or value == nil and optional == "?"
  elseif value == nil then
    return field.optional == true
  elseif field.one_of then
    return field.one_of[value] == true
  elseif type(value) ~= "table" then
    return false
  elseif field.list then
    return fits_list(value, field.list)
  elseif field.by_rank then
    return fits_by_rank(value, field.by_rank)
  end
  return fits_fields(value, field.maybe or field)
end

---@param reader string
---@param message any
---@return boolean
function messages.is_declared(reader, message)
  local fields = type(message) == "table" and messages.readers[reader][message.kind]
  return fields and fits(message, fields) or false
end

---@param reader string
---@param bytes string
---@return table? message
function messages.decode(reader, bytes)
  local ok, message = pcall(values.decode, bytes, 1)
  if ok and messages.is_declared(reader, message) then
    return message
  end
end

return messages
