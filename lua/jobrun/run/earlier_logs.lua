-- Readies the files that an earlier attempt wrote, before any rank can add to them.
local fs = require "jobrun.base.fs"
local system = require "jobrun.native.system"

local earlier_logs = {}

---An MLPerf log may hold only one start.
---@param path string
local function set_aside(path)
  local number = 1
  while fs.kind(path .. "." .. number) do
    number = number + 1
  end
  os.rename(path, path .. "." .. number)
end

---A kill can cut the last line short, which would swallow the next.
---@param path string
local function end_last_line(path)
  local file <close> = fs.kind(path) == "file" and fs.open(path, "a+b") or nil
  if file and file:seek("end", -1) and file:read(1) ~= "\n" then
    file:seek("end")
    file:write("\n")
  end
end

---@param dir string
function earlier_logs.prepare(dir)
  end_last_line(dir .. "/metrics.jsonl")
  for _, name in ipairs(system.list(dir) or {}) do
    local path = dir .. "/" .. name
    local is_log = name:find("%.log$") and not name:find("^rank%d+%.log$") and fs.kind(path) == "file"
    if is_log and (fs.read(path, 0) or ""):find("^:::MLLOG") then
      set_aside(path)
    end
  end
end

return earlier_logs
