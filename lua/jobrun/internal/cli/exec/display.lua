-- Which streams of which ranks reach the terminal, as torchrun's flags choose them. The logs get all.
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local STDOUT, STDERR = 1, 2

---@param flag string
---@param written? string As in "3" or "0:1,1:2".
---@return fun(local_rank: integer): integer streams
local function streams_by_rank(flag, written)
  written = written or "0"
  local for_all, by_rank = written:match("^[0-3]$"), {}
  if not for_all then
    for part in (written .. ","):gmatch("([^,]*),") do
      local rank, streams = part:match("^(%d+):([0-3])$")
      if not rank then
        user_error.raise("--%s takes 0 to 3, or a list such as 0:1,1:3; found %s", flag, text.quote(written))
      end
      by_rank[tonumber(rank)] = streams
    end
  end
  return function(local_rank)
    return math.tointeger(tonumber(for_all or by_rank[local_rank] or 0)) or 0
  end
end

---@alias jobrun.OutputAdjustment fun(output: jobrun.RankOutput, local_rank: integer, assignment: jobrun.Assignment)

---@param given table<string, string>
---@return jobrun.OutputAdjustment
return function(given)
  local hidden, teed, filter =
    streams_by_rank("redirects", given.redirects), streams_by_rank("tee", given.tee), given["local-ranks-filter"] or ""
  if not filter:find("^[%d,]*$") then
    user_error.raise("--local-ranks-filter takes numbers such as 0,1; found %s", text.quote(filter))
  end
  local template = given["log-line-prefix-template"] or os.getenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE")
  return function(output, local_rank, assignment)
    local is_wanted = filter == "" or ("," .. filter .. ","):find("," .. local_rank .. ",", 1, true) ~= nil
    local left_out = hidden(local_rank) & ~teed(local_rank)
    output.shows_stdout = output.shows_stdout and is_wanted and left_out & STDOUT == 0
    output.shows_stderr = is_wanted and left_out & STDERR == 0
    output.labels_stdout = output.labels_stdout and (assignment.world_size > 1 or template ~= nil)
    local facts =
      { rank = output.rank, local_rank = local_rank, role_name = given.role or "default", hostname = system.host() }
    output.label = template and template:gsub("%${([%w_]+)}", facts) or output.label
  end
end
