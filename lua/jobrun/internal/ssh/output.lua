-- Shows the hosts' output here.
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local supervisor = require "jobrun.internal.c.supervisor"

local output = {}

local SECONDS_BETWEEN_LOOKS = 0.01
local MOST_REMEMBERED_LINES = 10000

-- Every node plans the same job, and prints the same while it does.
---@type table<string, true>
local said_in_planning, remembered = {}, 0

---@param from jobrun.SshSession
---@param line string
---@return boolean
local function is_repeated(from, line)
  if from.told.planned then
    return false
  elseif from.index == 0 and remembered < MOST_REMEMBERED_LINES then
    said_in_planning[line], remembered = true, remembered + 1
  end
  return from.index > 0 and said_in_planning[line]
end

---jobrun's own lines are never left out. Only those of node 0, once it has planned, speak for the whole job.
---@param from jobrun.SshSession
---@param stream "stdout"|"stderr"
---@param line string
local function show_line(from, stream, line)
  local own = stream == "stderr" and line:match("^jobrun: (.*)\n$")
  if is_repeated(from, line) then
    return
  elseif not own then
    supervisor.show(stream, from, line)
  elseif from.index == 0 and from.told.planned then
    log.say { own }
  else
    log.say { from.host .. ": " .. own }
  end
end

---@param from jobrun.SshSession
---@param bytes integer
local function ask_for_more(from, bytes)
  if not supervisor.is_behind() then
    return from:send { kind = "taken", bytes = bytes }
  end
  loop.after(SECONDS_BETWEEN_LOOKS, function()
    ask_for_more(from, bytes)
  end)
end

---@param from jobrun.SshSession
---@param message {stream: "stdout"|"stderr", text: string}
function output.show(from, message)
  if from.told.planned and not (message.stream == "stderr" and message.text:find("jobrun: ", 1, true)) then
    supervisor.show(message.stream, from, message.text)
  else
    for line in message.text:gmatch("[^\n]*\n?") do
      show_line(from, message.stream, line)
    end
  end
  ask_for_more(from, #message.text)
end

return output
