-- Logs in the format of MLPerf Training.
local call_options = require "jobrun.internal.base.call_options"
local json_writer = require "jobrun.internal.data.json_writer"
local null = require("jobrun.internal.data.scalar").null
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"

local mllog = {}

---The usual keys and values, by their names in capitals: `mllog.constants.RUN_START` is "run_start".
---@type table<string, string>
mllog.constants = {}
for word in
  ([[
  submission_benchmark submission_org submission_division submission_status submission_platform
  submission_entry submission_poc_name submission_poc_email closed open onprem cloud research
  cache_clear init_start init_stop run_start run_stop epoch_start epoch_stop block_start block_stop
  eval_start eval_stop eval_accuracy train_samples eval_samples seed global_batch_size
  gradient_accumulation_steps opt_name opt_base_learning_rate opt_weight_decay weights_initialization
  epoch_num epoch_count first_epoch_num samples_count status success aborted
]]):gmatch("%S+")
do
  mllog.constants[word:upper()] = word
end

local FIELDS = { "namespace", "time_ms", "event_type", "key", "value", "metadata" }
local OPTIONS = { metadata = "table", all_ranks = "boolean", stack_offset = "number", namespace = "string" }
local FACTS = { org = "string", platform = "string", benchmark = "string", division = "string", status = "string" }

---@class jobrun.MllogOptions
---@field metadata? table
---@field all_ranks? boolean Otherwise only rank 0 writes.
---@field stack_offset? integer How many wrappers stand between the line to name and this call.
---@field namespace? string

---@class jobrun.Mllog
---@field path string
---@field package ctx jobrun.Context
---@field package benchmark string
local Log = {}
Log.__index = Log

---The official parser reads Latin-1, and starts at a line's last prefix.
---@param json string
---@return string
local function harmless(json)
  return (
    json:gsub(":::MLLOG", "\\u003a::MLLOG"):gsub("[\xC2-\xF4][\x80-\xBF]+", function(character)
      local code = utf8.codepoint(character)
      if code < 0x10000 then
        return ("\\u%04x"):format(code)
      end
      return ("\\u%04x\\u%04x"):format(0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF))
    end)
  )
end

---@param self jobrun.Mllog
---@param kind string
---@param key string
---@param value any
---@param options? jobrun.MllogOptions
local function write(self, kind, key, value, options)
  if getmetatable(self) ~= Log or type(key) ~= "string" then
    error('a log\'s method is called with a colon, and takes a key such as "run_start"', 3)
  end
  options = call_options.checked(options, OPTIONS, 3)
  if not (self.ctx.is_main or options.all_ranks) then
    return
  end
  local caller = debug.getinfo(3 + (options.stack_offset or 0), "Sl")
    or { source = "?", short_src = "?", currentline = 0 }
  local metadata = plain.ordered(
    { "file", "lineno" },
    { file = caller.source:match("^@(.*)$") or caller.short_src, lineno = caller.currentline }
  )
  for name, item in pairs(options.metadata or {}) do
    metadata[name] = item
  end
  local record = {
    namespace = options.namespace or "",
    time_ms = math.floor(system.time() * 1000),
    event_type = kind,
    key = key,
    metadata = metadata,
  }
  record.value = value == nil and null or value
  local line = ":::MLLOG " .. harmless(json_writer.encode_for_python(plain.ordered(FIELDS, record))) .. "\n"
  local _, reason = system.append_locked(self.path, line)
  if reason then
    error(("cannot write %s: %s"):format(self.path, reason), 3)
  end
end

---Many lines have no value, so the options may stand in that place.
---@param value any
---@param options? table
---@return any value
---@return table? options
local function with_optional_value(value, options)
  if not options and type(value) == "table" then
    for name in pairs(value) do
      if OPTIONS[name] then
        return nil, value
      end
    end
  end
  return value, options
end

---@param key string
---@param value? any
---@param options? jobrun.MllogOptions
function Log:start(key, value, options)
  write(self, "INTERVAL_START", key, with_optional_value(value, options))
end

---@param key string
---@param value? any
---@param options? jobrun.MllogOptions
function Log:finish(key, value, options)
  write(self, "INTERVAL_END", key, with_optional_value(value, options))
end

---@param key string
---@param value? any
---@param options? jobrun.MllogOptions
function Log:event(key, value, options)
  write(self, "POINT_IN_TIME", key, with_optional_value(value, options))
end

---@param facts {org: string, platform: string?, benchmark: string?, division: string?, status: string?}
function Log:submission(facts)
  if not call_options.checked(facts, FACTS, 2).org then
    error('submission takes at least { org = "NAME" }', 2)
  end
  local ctx = self.ctx
  local nodes = ctx.nodes
  if nodes <= 1 then
    nodes = math.tointeger(tonumber(os.getenv("SLURM_NNODES"))) or 1
  end
  write(self, "POINT_IN_TIME", "submission_benchmark", facts.benchmark or self.benchmark)
  write(self, "POINT_IN_TIME", "submission_org", facts.org)
  write(self, "POINT_IN_TIME", "submission_division", facts.division or "closed")
  write(self, "POINT_IN_TIME", "submission_status", facts.status or "onprem")
  write(self, "POINT_IN_TIME", "submission_platform", ("%dx%s"):format(nodes, facts.platform or system.host()))
end

---Writes `<run dir>/<benchmark>.log`.
---@param ctx jobrun.Context
---@param benchmark string
---@return jobrun.Mllog
function mllog.open(ctx, benchmark, ...)
  call_options.refuse_spare("mllog.open", ...)
  if
    type(ctx) ~= "table"
    or not ctx.dir
    or type(benchmark) ~= "string"
    or not benchmark:find("^[^/%z]+$")
    or benchmark:find("^rank%d+$")
  then
    error("mllog.open takes ctx and the benchmark's name", 2)
  end
  return setmetatable({ ctx = ctx, benchmark = benchmark, path = ("%s/%s.log"):format(ctx.dir, benchmark) }, Log)
end

return mllog
