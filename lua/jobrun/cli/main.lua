-- The entry point: from the words of the command line to an exit status.
local refusal = require "jobrun.base.refusal"

local BAD_INPUT = 2

-- Each names a module of jobrun.cli, which returns a function from words to an exit status.
local COMMANDS = {
  show = "show",
  exec = "exec",
  submit = "submit",
  resume = "resume",
  status = "status",
  bench = "bench",
  doctor = "doctor",
  init = "new_project",
  generate = "generate",
  complete = "complete",
}

---@param word? string
local function check_spelling(word)
  if not (word or ""):find("^%l+$") or COMMANDS[word] or require("jobrun.base.fs").kind(word or "") then
    return
  end
  local nearest = require("jobrun.base.spelling").nearest(word or "", require("jobrun.base.text").sorted_keys(COMMANDS))
  if nearest and require("jobrun.base.fs").spelling_hint(word or "") == "" then
    refusal.raise("there is no command or file '%s'; did you mean `jobrun %s`?", word, nearest)
  end
end

---@param words string[]
---@return integer
local function dispatch(words)
  words = words[1] == "help" and { COMMANDS[words[2]] and words[2] or "--help", "--help" } or words
  check_spelling(words[1])
  local command = COMMANDS[words[1]] and table.remove(words, 1) or "run"
  if (words[1] == "--help" or words[1] == "-h") and command ~= "complete" then
    return require("jobrun.cli.output")(require("jobrun.cli.help").of_command(command))
  end
  return require("jobrun.cli." .. (COMMANDS[command] or command))(words)
end

---@param words string[]
---@return integer status
return function(words)
  local status, problem = refusal.catch(dispatch, words)
  if not status then
    io.stderr:write("jobrun: ", problem or "", "\n")
  end
  return status or BAD_INPUT
end
