-- Which streams of which ranks reach the terminal, as torchrun's flags choose them. The logs get all.
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local STDOUT, STDERR = 1, 2

---@param flag string
---@param written? string As in "3" or "0:1,1:2".
---@return fun(local_rank: integer): integer streams
local function streams_by_rank(flag, written)
  local for_all, by_rank = (written or "0"):match("^[0-3]$"), {}
  for part in (for_all and "" or written .. ","):gmatch("([^,]*),") do
    local rank, streams = part:match("^(%d+):([0-3])$")
    by_rank[tonumber(
      rank
        or user_error.raise("--%s takes 0 to 3, or a list such as 0:1,1:3; found %s", flag, text.quote(written or ""))
    )] =
      streams
  end
  return function(local_rank)
    return math.tointeger(tonumber(for_all or by_rank[local_rank] or 0)) or 0
  end
end

---@param given table<string, string>
---@return fun(member: jobrun.Member, local_rank: integer, place: jobrun.Placement)
return function(given)
  local hidden, teed, filter =
    streams_by_rank("redirects", given.redirects), streams_by_rank("tee", given.tee), given["local-ranks-filter"] or ""
  if not filter:find("^[%d,]*$") then
    user_error.raise("--local-ranks-filter takes numbers such as 0,1; found %s", text.quote(filter))
  end
  local template = given["log-line-prefix-template"] or os.getenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE")
  return function(member, local_rank, place)
    local is_wanted = filter == "" or ("," .. filter .. ","):find("," .. local_rank .. ",", 1, true) ~= nil
    local left_out = hidden(local_rank) & ~teed(local_rank)
    member.shows_stdout = member.shows_stdout and is_wanted and left_out & STDOUT == 0
    member.shows_stderr = is_wanted and left_out & STDERR == 0
    member.labels_stdout = member.labels_stdout and (place.world_size > 1 or template ~= nil)
    local facts =
      { rank = member.rank, local_rank = local_rank, role_name = given.role or "default", hostname = system.host() }
    member.label = template and template:gsub("%${([%w_]+)}", facts) or member.label
  end
end
