-- Follows a file that others append to, line by line, from where it ends now.
local fs = require "jobrun.internal.base.fs"

local tail = {}

local PIECE_BYTES = 64 * 1024
-- A longer line comes in pieces.
local LONGEST_LINE = 16 * 1024 * 1024

---@class jobrun.Tail
---@field private path string
---@field private offset integer
---@field private unended string[]
---@field private unended_bytes integer
local Tail = {}
Tail.__index = Tail

---@param last string What ends the line that is still open.
---@return string
function Tail:take_line(last)
  local line = table.concat(self.unended) .. last
  self.unended, self.unended_bytes = {}, 0
  return line
end

---It is opened anew each time, since only that shows on NFS what other hosts have written.
---@return string[]? lines Some that are new, perhaps none. Nil at the file's end.
function Tail:read()
  local file <close> = fs.kind(self.path) == "file" and fs.open(self.path, "rb")
  local piece = file and file:seek("set", self.offset) and file:read(PIECE_BYTES)
  if not piece then
    return nil
  end
  self.offset = self.offset + #piece
  local lines, at = {}, 1
  while true do
    local newline = piece:find("\n", at, true)
    if not newline then
      break
    end
    lines[#lines + 1], at = self:take_line(piece:sub(at, newline - 1)), newline + 1
  end
  table.insert(self.unended, piece:sub(at))
  self.unended_bytes = self.unended_bytes + #piece - at + 1
  if self.unended_bytes > LONGEST_LINE then
    table.insert(lines, self:take_line "")
  end
  return lines
end

---@param path string It need not exist yet.
---@return jobrun.Tail
function tail.open(path)
  local file <close> = fs.kind(path) == "file" and fs.open(path, "rb")
  return setmetatable({ path = path, offset = file and file:seek("end") or 0, unended = {}, unended_bytes = 0 }, Tail)
end

return tail
