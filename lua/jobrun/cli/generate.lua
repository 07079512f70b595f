-- jobrun generate: the files that follow from jobrun's declarations.
local arguments = require "jobrun.cli.arguments"

local KINDS = { schema = true, annotations = true, man = true }

---@param config string
---@return jobrun.Option[]
local function options_of(config)
  local job = require("jobrun.job.description").read(arguments.parse("show", { config }))
  local variant = job:variant {}
  job.problems:raise_any()
  return variant.declarations.options
end

---@param words string[]
---@return integer status
return function(words)
  local kind, config =
    table.unpack((select(2, arguments.simple("generate", words, {}, words[1] == "schema" and 2 or 1))))
  if not KINDS[kind] then
    require("jobrun.base.refusal").raise "generate takes schema, annotations or man"
  end
  return require "jobrun.cli.output"(function()
    return require("jobrun.generate." .. kind)(config and options_of(config) or {})
  end)
end
