-- A file is written under another name first, and then renamed. A kill in between leaves that draft behind.
local system = require "jobrun.internal.c.system"

local drafts = {}

local LONGEST_NAME = 200
local ENDING = "%." .. ("%x"):rep(8) .. "%.tmp$"

---Hidden, so that no pattern takes it for the file.
---@param path string
---@param writer? string
---@return string
function drafts.path_for(path, writer)
  local folder, name = path:match("^(.-)([^/]*)$")
  return ("%s.%s%s.%08x.tmp"):format(folder, name:sub(1, LONGEST_NAME), writer and "." .. writer or "", system.random())
end

---@param name string
---@return boolean
function drafts.is_draft(name)
  -- Format 1 of the run directory also has drafts that aren't hidden.
  return name:find("^%..+" .. ENDING) ~= nil
    or name:find("%.json" .. ENDING) ~= nil
    or name:find("^config[.%d]*%.yaml" .. ENDING) ~= nil
end

---@param name string
---@return string? writer As given to `path_for`.
function drafts.writer_of(name)
  return name:match("^%..+%.([^.]+)" .. ENDING)
end

return drafts
