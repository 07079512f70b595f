-- How a leader whose address nobody knows passes it on: in a sync file, or its launcher's store.
local address = require "jobrun.internal.platform.address"
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local user_error = require "jobrun.internal.base.user_error"

local net = lazy "jobrun.internal.c.net"

local invitation = {}

local FORMAT = "jobrun1"
local MOST_ADDRESSES = 8
local LONGEST = 4096

---@class jobrun.Invitation
---@field addresses string[]
---@field port integer
---@field token? string

---@return string
local function machine_tag()
  return ("%016x"):format((">i8"):unpack(net.sign("jobrun", address.machine())))
end

---One word, which every store can hold.
---@param port integer
---@param token? string Only where the carrier is private.
---@param interface? string
---@return string
function invitation.write(port, token, interface)
  local addresses = address.own(interface)
  return table.concat(
    { FORMAT, machine_tag(), port, token or "-", table.unpack(addresses, 1, math.min(#addresses, MOST_ADDRESSES)) },
    ","
  )
end

---@param written string
---@return jobrun.Invitation?
function invitation.read(written)
  local machine, port, token, rest = written:match("^" .. FORMAT .. ",(%x+),(%d+),([%x-]+)(%S*)%s*$")
  if not machine or #port > 5 then
    return nil
  end
  local addresses = { machine == machine_tag() and "127.0.0.1" or nil }
  for one in rest:gmatch("[^,]+") do
    addresses[#addresses + 1] = one
  end
  return { addresses = addresses, port = math.tointeger(tonumber(port)), token = token ~= "-" and token or nil }
end

---@param path string
---@return jobrun.Invitation?
function invitation.from_file(path)
  return fs.kind(path) == "file" and invitation.read(fs.read(path, LONGEST) or "") or nil
end

---Only its owner can read it. The front process removes it if this one can't.
---@param path string
---@param written string
function invitation.to_file(path, written)
  local kind, content = fs.exists(path), ""
  if kind == "file" then
    local read, reason = fs.read(path, LONGEST)
    content = read or user_error.raise("cannot read the sync file %s: %s; remove it, or choose another", path, reason)
  end
  if kind and (kind ~= "file" or content ~= "" and not content:find("^jobrun%d+,")) then
    user_error.raise("%s is no sync file of jobrun's, and would be replaced; remove it, or choose another", path)
  end
  fs.make_folders((fs.split(path)))
  local draft = drafts.path_for(path)
  supervisor.note("draft", draft)
  supervisor.note("litter", path)
  local done, reason = fs.replace(path, written .. "\n", true, draft)
  if not done then
    user_error.raise("cannot write the sync file %s: %s", path, reason)
  end
end

---Leaves a later job's file alone.
---@param path string
---@param written string
function invitation.withdraw(path, written)
  if fs.read(path, LONGEST) == written .. "\n" then
    os.remove(path)
  end
  supervisor.note("litter", "")
end

return invitation
