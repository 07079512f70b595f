-- The rendezvous through a sync file, on a disk that all nodes share.
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local net = require "jobrun.internal.c.net"
local supervisor = require "jobrun.internal.c.supervisor"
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
---@return jobrun.Way
return function(path)
  ---@type jobrun.Way
  return {
    job = "",
    where = "file://" .. path,
    bind = "",
    may_be_stale = true,
    listen = function()
      return net.listen("")
    end,
    publish = function(rendezvous)
      rendezvous:check_for_rival()
      local content = rendezvous:leader_record(true) .. "\n"
      write(path, content)
      rendezvous:on_close(function()
        withdraw(path, content)
      end)
    end,
    find = function()
      local content = fs.kind(path) == "file" and fs.read(path, LONGEST)
      return leader_record.read(content or "") or {}, "no sync file yet"
    end,
  }
end
