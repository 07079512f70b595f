-- `exec --sweep`: the swept keys are the job's only ones, and the program's words are templates that read them.
local keypath = require "jobrun.internal.data.keypath"
local settings = require "jobrun.internal.config.settings"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

---@param line jobrun.ExecLine
---@param key string
---@return boolean
local function is_mentioned(line, key)
  local top = keypath.split(key)[1]
  for _, words in ipairs { { line.program }, line.args, line.own } do
    for _, word in ipairs(words) do
      local start = word:find("${", 1, true)
      if start and word:find(top, start, true) then
        return true
      end
    end
  end
  return false
end

---@param request jobrun.Request Its words move into the command.
---@param line jobrun.ExecLine
return function(request, line)
  local root = tree.copy(assert(request.root))
  local command = tree.copy(root.fields.command)
  for index, word in ipairs(command.items) do
    if word.value == line.program then
      command.items[index] = { value = word.value, source = root.source }
    end
  end
  for _, word in ipairs(request.args) do
    if not utf8.len(word) then
      user_error.raise("with --sweep the program's words are templates, and %s is not UTF-8 text", text.quote(word))
    end
    table.insert(command.items, { value = word, source = root.source })
  end
  root.fields.command = command
  request.root, request.args = root, {}
  for _, axis in ipairs(request.sweeps) do
    local is_jobruns = settings.own_keys[keypath.split(axis.key)[1]]
    axis.adds, axis.gives_words = true, not is_jobruns and is_mentioned(line, axis.key)
    if not (is_jobruns or line.given.hooks or axis.gives_words) then
      local warning = "jobrun: warning: no word has '${%s}', so the program gets it only through JOBRUN_CONFIG; "
        .. "single quotes keep it from the shell\n"
      io.stderr:write(warning:format(text.excerpt(axis.key)))
    end
  end
end
