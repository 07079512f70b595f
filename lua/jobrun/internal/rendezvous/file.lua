-- The rendezvous through a sync file, on a disk that all nodes share.
local connect = require "jobrun.internal.wire.connect"
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local net = require "jobrun.internal.c.net"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local LONGEST = 4096

---@param path string
local function check_is_replaceable(path)
  local kind = fs.exists(path)
  if not kind then
    return
  elseif kind == "file" then
    local content, reason = fs.read(path, LONGEST)
    if not content then
      return user_error.raise("cannot read the sync file %s: %s; remove it, or choose another", path, reason)
    elseif content == "" or content:find("^jobrun%d+,") then
      return
    end
  end
  user_error.raise("%s is no sync file of jobrun's, and would be replaced; remove it, or choose another", path)
end

---Only its owner can read it. The front process removes it if this one can't.
---@param path string
---@param content string
local function write(path, content)
  check_is_replaceable(path)
  fs.make_folders((fs.split(path)))
  local draft = drafts.path_for(path)
  supervisor.note("draft", draft)
  supervisor.note("sync_file", path)
  local done, reason = fs.replace(path, content, true, draft)
  if not done then
    user_error.raise("cannot write the sync file %s: %s", path, reason)
  end
end

---Leaves a later job's file alone.
---@param path string
---@param content string
local function withdraw(path, content)
  if fs.read(path, LONGEST) == content then
    os.remove(path)
  end
  supervisor.note("sync_file", "")
end

---@param path string
---@return jobrun.Endpoint[]
local function endpoints_in(path)
  return leader_record.read(fs.kind(path) == "file" and fs.read(path, LONGEST) or "") or {}
end

---Of the nodes that have no number, the first to lock the file leads, unless it names a leader that answers.
---@param path string
---@return integer? lock To be held until the file is written.
local function win_election(path)
  check_is_replaceable(path)
  fs.make_folders((fs.split(path)))
  local lock, reason = system.lock(path)
  if lock == nil then
    user_error.raise("cannot lock the sync file %s: %s; give one node --node-rank 0", path, reason)
  end
  local held = math.tointeger(lock)
  for _, endpoint in ipairs(held and endpoints_in(path) or {}) do
    if connect.is_answered(endpoint) then
      return net.close(assert(held))
    end
  end
  return held
end

---@param path string
---@return jobrun.Way
return function(path)
  local lock
  ---@type jobrun.Way
  return {
    job = "",
    where = "file://" .. path,
    bind = "",
    may_be_stale = true,
    may_lead = function(rendezvous)
      lock = rendezvous.hello.index == -1 and win_election(path) or nil
      return lock ~= nil or rendezvous.hello.index == 0
    end,
    listen = function()
      return net.listen("")
    end,
    publish = function(rendezvous)
      rendezvous:check_for_rival()
      local content = rendezvous:leader_record(true) .. "\n"
      write(path, content)
      if lock then
        net.close(lock)
      end
      rendezvous:on_close(function()
        withdraw(path, content)
      end)
    end,
    find = function()
      return endpoints_in(path), "no sync file yet"
    end,
  }
end
