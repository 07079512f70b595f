-- Every message between supervisors, by its reader. One that doesn't fit ends its connection.
-- A field is a type, with "?" if it may be absent; { list = field }; { by_rank = field }; or a table of fields.
local protocol = {}

local MOST_RANKS = require("jobrun.internal.c.supervisor").max_world_size
local lazy = require "jobrun.internal.base.lazy"

local values = lazy "jobrun.internal.data.values"

local RANKS = { list = "rank", optional = true }
local TEXTS = { list = "string", optional = true }

local STATE = {
  rank = "rank",
  state = "string",
  host = "string?",
  pid = "integer?",
  memory_kib = "integer?",
  waiting_in = "string?",
  waited = "number?",
  awaited = RANKS,
  last_call = "string?",
  calls = "integer?",
  step = "integer?",
  stack = TEXTS,
  raised = "string?",
  kept_others_waiting = "number?",
}

local OUTCOME = {
  rank = "rank",
  pid = "integer",
  code = "byte",
  age = "number",
  signal = "byte?",
  peak_kib = "integer?",
  report = "string?",
  reported_code = "byte?",
  stack = "string?",
  words = "string?",
  closing_errors = "string?",
  waiting_in = "string?",
  awaited = RANKS,
}

local ENTRY = {
  ranks = "rank",
  host = "string",
  node = "rank",
  domain = "rank",
  local_rank = "rank?",
  address = "string?",
  ports = { list = "rank", optional = true },
}

local STOP = { signal = "byte", at_once = "boolean?" }

protocol.readers = {
  doorkeeper = {
    hello = {
      version = "string",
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
    },
  },
  visitor = {
    challenge = { nonce = "string", version = "string" },
    refusal = { reason = "string", is_final = "boolean" },
    welcome = { proof = "string", index = "rank", heartbeat_timeout = "number" },
  },
  leader = {
    beat = {},
    failed = { rank = "rank", age = "number", reported_code = "byte?" },
    left = { rank = "rank", only_hook = "boolean?" },
    stop = STOP,
    kill = {},
    overdue = {},
    surveyed = { id = "integer", ranks = { list = STATE }, silence = "number", awaited = { by_rank = "number" } },
    done = { ranks = { list = OUTCOME }, problem = "string?", log_errors = { by_rank = "string" } },
  },
  follower = {
    beat = {},
    waiting = { line = "string" },
    start = {
      roster = { list = ENTRY },
      run = "integer",
      dir = "string",
      number = "integer",
      resumed = "boolean",
      nonce = "string",
      port = "rank",
      device = "string",
      uses_mpi = "boolean",
      description = "string",
      args_text = "string",
      replaced = { list = { topic = "string", value = "string?" } },
      probe = "string",
      is_private = "boolean",
      is_afresh = "boolean",
    },
    ["end"] = { rank = "rank?", patience = "number?" },
    stop = STOP,
    kill = {},
    left = { ranks = { list = "rank" }, cut_short = RANKS },
    survey = { id = "integer", depth = "string" },
    result = { lines = { list = "string" }, status = "string?" },
    farewell = { code = "byte", reason = "string?" },
  },
  status = { ask = { stacks = "boolean" } },
  inquirer = { ranks = { ranks = { list = STATE } } },
}

---@param value any
---@param kind string
---@return boolean
local function is_of_type(value, kind)
  if kind == "integer" or kind == "rank" or kind == "byte" then
    return math.type(value) == "integer"
      and (kind == "integer" or value >= 0 and value < (kind == "byte" and 256 or MOST_RANKS))
  end
  return type(value) == kind and value == value
end

---@param value any
---@param field string|table
---@return boolean
local function fits(value, field)
  if type(field) == "string" then
    local kind, optional = field:match("^(%a+)(%??)$")
    return value == nil and optional == "?" or is_of_type(value, kind)
  elseif type(value) ~= "table" then
    return value == nil and field.optional == true
  end
  local item, count = field.list or field.by_rank, 0
  for key, other in pairs(item and value or field) do
    count = count + 1
    if
      not (
        item and is_of_type(key, field.list and "integer" or "rank") and fits(other, item)
        or not item and fits(value[key], other)
      )
    then
      return false
    end
  end
  for index = 1, field.list and count or 0 do
    if value[index] == nil then
      return false
    end
  end
  return true
end

---@param reader string
---@param bytes string
---@return table? message
function protocol.decode(reader, bytes)
  local ok, message = pcall(values.decode, bytes, 1)
  local fields = ok and type(message) == "table" and protocol.readers[reader][message.kind]
  return fields and fits(message, fields) and message or nil
end

return protocol
