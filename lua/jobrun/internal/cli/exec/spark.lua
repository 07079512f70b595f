-- What SparK's launch script does to its program's arguments. Its shell scripts pass them as one string.
local text = require "jobrun.internal.base.text"

local spark = {}

---@param label string
---@param args string[]
local function echo(label, args)
  local words = {}
  for index, word in ipairs(args) do
    words[index] = text.shell_word(word)
  end
  io.stderr:write(
    ("[%s] (jobrun exec)=> %s arguments: %s\n"):format(os.date("%m-%d-%H:%M:%S"), label, table.concat(words, " "))
  )
end

---@param args string[]
---@return string[]
function spark.complete(args)
  local result, words = table.move(args, 1, #args - 1, 1, {}), {}
  for word in (args[#args] or ""):gsub("%s+", " "):gsub(" ?= ?", "="):gmatch("%S+") do
    words[#words + 1] = word
  end
  for index, word in ipairs(words) do
    local is_bare = word:find("^%-%-[^=]+$") and (not words[index + 1] or words[index + 1]:find("^%-%-"))
    result[#result + 1] = is_bare and word .. "=1" or word
  end
  echo("initial", args)
  echo("final", result)
  return result
end

return spark
