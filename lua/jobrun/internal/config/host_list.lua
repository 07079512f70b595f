-- Hosts as `launch.hosts` and a hostfile name them.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local file = lazy "jobrun.internal.data.file"

local host_list = {}

local MOST_HOSTS = 4096

---@class jobrun.Host
---@field name string For ssh, perhaps with `user@`. It never begins with a hyphen.
---@field slots? integer

---@alias jobrun.HostsSoFar {list: jobrun.Host[], by_name: table<string, jobrun.Host>}

---@param written string
---@return string? name
---@return string? slots
local function split(written)
  local user, place = written:match("^([%w_][%w._-]*@)(.*)$")
  local name, rest = (place or written):match("^([%w_][%w._-]*)(.*)$")
  if not name then
    name, rest = (place or written):match("^%[([%x:][%w:.%%]*)%](.*)$")
  end
  if name and (rest == "" or rest:find("^:")) then
    return (user or "") .. name, rest:match("^:(.*)$")
  end
  return nil
end

---A host that is named again gets more slots, as in the node files of PBS.
---@param hosts jobrun.HostsSoFar
---@param written string
---@param slots? string
---@return string? problem
local function add(hosts, written, slots)
  local name, attached = split(written)
  if not name then
    return text.quote(written) .. " is no host; write NAME, USER@NAME or [IPV6], with :N for its ranks"
  elseif attached and slots then
    return text.quote(written) .. " has its slots twice"
  end
  slots = attached or slots
  local count, known = slots and (math.tointeger(tonumber(slots:match("^%d+$"))) or 0), hosts.by_name[name]
  if known and count ~= 0 then
    count = (known.slots or 1) + math.min(count or 1, supervisor.max_ranks)
  end
  if count and (count < 1 or count > supervisor.max_ranks) then
    local message = "%s: expected from 1 to %d slots, found %s; a port belongs in ssh's own config"
    return message:format(name, supervisor.max_ranks, known and count or text.quote(slots or ""))
  elseif known then
    known.slots = count
  elseif #hosts.list == MOST_HOSTS then
    return ("there are more than %d hosts, which is the limit"):format(MOST_HOSTS)
  else
    hosts.by_name[name] = { name = name, slots = count }
    table.insert(hosts.list, hosts.by_name[name])
  end
  return nil
end

---@param written string As in "a,b:4".
---@return jobrun.Host[]? hosts
---@return string? problem
function host_list.parse(written)
  local hosts = { list = {}, by_name = {} }
  for one in written:gmatch("[^,%s]+") do
    local problem = add(hosts, one)
    if problem then
      return nil, problem
    end
  end
  if #hosts.list == 0 then
    return nil, "expected hosts, such as a,b:4, and found none"
  end
  return hosts.list
end

---@param hosts jobrun.HostsSoFar
---@param line string Without its comment.
---@return string? problem
local function add_line(hosts, line)
  local written, rest = line:gsub("%s+", " "):gsub(" ?= ?", "="):match("^ ?(%S+)(.*)$")
  local given = {}
  for word in (rest or ""):gmatch("%S+") do
    local key, value = word:match("^(.-)=(.*)$")
    key = key and key:gsub("%-", "_")
    if key ~= "slots" and key ~= "max_slots" or given[key] then
      return ("unexpected %s; a line is `HOST slots=N` or `HOST:N`"):format(text.quote(word))
    end
    given[key] = value
  end
  return written and add(hosts, written, given.slots or given.max_slots)
end

---@param path string
---@return jobrun.Host[]
function host_list.read(path)
  local hosts, number = { list = {}, by_name = {} }, 0
  for line in (file.read_text(path):gsub("\r\n?", "\n") .. "\n"):gmatch("([^\n]*)\n") do
    number = number + 1
    local problem = add_line(hosts, line:match("^[^#]*"))
    if problem then
      user_error.raise("%s:%d: %s", path, number, problem)
    end
  end
  if #hosts.list == 0 then
    user_error.raise("%s names no host; write a line of `HOST slots=N` for each", path)
  end
  return hosts.list
end

return host_list
