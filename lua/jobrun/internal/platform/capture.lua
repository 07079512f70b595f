-- Runs a program for its output, within limits. It waits, so it is for a process without an event loop.
local process = require "jobrun.internal.c.process"
local system = require "jobrun.internal.c.system"

local SECONDS = 60

---@param words string[]
---@param most_bytes integer After more than these, the program is killed.
---@return string? output Nil if it could not run, or took too long.
---@return integer? code Nil if its output was cut off.
return function(words, most_bytes)
  local child <close> = process.spawn(words)
  local pieces, bytes, deadline = {}, 0, system.clock() + SECONDS
  while child and system.clock() < deadline do
    local piece, _, ending = child:read()
    table.insert(pieces, piece)
    bytes = bytes + #piece
    if ending or bytes > most_bytes then
      return table.concat(pieces), ending and ending.code
    end
  end
  return nil
end
