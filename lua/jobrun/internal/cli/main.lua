-- The entry point: from the words of the command line to an exit status.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local help = lazy "jobrun.internal.cli.help"
local output = lazy "jobrun.internal.cli.output"
local relay = lazy "jobrun.internal.ssh.relay"
local run = lazy "jobrun.internal.cli.run"
local spelling = lazy "jobrun.internal.base.spelling"
local this_binary = lazy "jobrun.internal.platform.this_binary"

local BAD_INPUT = 2

-- Each is a function from words to an exit status.
local COMMANDS = {
  show = lazy "jobrun.internal.cli.show",
  exec = lazy "jobrun.internal.cli.exec",
  submit = lazy "jobrun.internal.cli.submit",
  resume = lazy "jobrun.internal.cli.resume",
  status = lazy "jobrun.internal.cli.status",
  compare = lazy "jobrun.internal.cli.compare",
  bench = lazy "jobrun.internal.cli.bench",
  doctor = lazy "jobrun.internal.cli.doctor",
  init = lazy "jobrun.internal.cli.new_project",
  generate = lazy "jobrun.internal.cli.generate",
  complete = lazy "jobrun.internal.cli.complete",
}

-- These came after the first release, where each was a name like any other for a config.
local GIVES_WAY = { compare = true }

---@param word? string
---@return boolean
local function is_config_named_as_command(word)
  if not GIVES_WAY[word] then
    return false
  end
  local kind = fs.kind(word --[[@as string]])
  return kind ~= nil and kind ~= "folder"
end

---@param word? string
local function check_spelling(word)
  if not (word or ""):find("^%l+$") or COMMANDS[word] or fs.kind(word or "") then
    return
  end
  local nearest = spelling.nearest(word or "", text.sorted_keys(COMMANDS))
  if nearest and fs.spelling_hint(word or "") == "" then
    user_error.raise("there is no command or file '%s'; did you mean `jobrun %s`?", word, nearest)
  end
end

---@param words string[]
---@return integer
local function dispatch(words)
  -- These two are for ssh/login.lua.
  if words[1] == "--build-id" then
    return output(this_binary.id() .. "\n")
  elseif words[1] == "--ssh-node" then
    return relay.serve(dispatch)
  elseif is_config_named_as_command(words[1]) then
    return run(words)
  elseif words[1] == "help" then
    words = { COMMANDS[words[2]] and words[2] or "--help", "--help" }
  end
  check_spelling(words[1])
  local command = "run"
  if COMMANDS[words[1]] then
    command = table.remove(words, 1)
  end
  if (words[1] == "--help" or words[1] == "-h") and command ~= "complete" then
    return output(help.of_command(command))
  end
  return (COMMANDS[command] or run)(words)
end

---@param words string[]
---@return integer status
return function(words)
  local first = words[1]
  local status, problem = user_error.catch(dispatch, words)
  if not status then
    io.stderr:write("jobrun: " .. (problem or "") .. "\n")
    if is_config_named_as_command(first) then
      local note = "jobrun: the file '%s' here was taken as the config; for the command, work from another folder\n"
      io.stderr:write(note:format(first))
    end
  end
  return status or BAD_INPUT
end
