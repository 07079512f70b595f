-- jobrun generate: the files that follow from jobrun's declarations.
local arguments = require "jobrun.internal.cli.arguments"
local lazy = require "jobrun.internal.base.lazy"
local output = require "jobrun.internal.cli.output"
local user_error = require "jobrun.internal.base.user_error"

local description = lazy "jobrun.internal.config.description"

local KINDS = {
  schema = require "jobrun.internal.cli.generate.schema",
  annotations = require "jobrun.internal.cli.generate.annotations",
  man = require "jobrun.internal.cli.generate.man",
}

---@param config string
---@return jobrun.Option[]
local function options_of(config)
  local job = description.read(arguments.parse("show", { config }))
  local variant = job:outline()
  job.problems:raise_any()
  return variant.declarations.options
end

---@param words string[]
---@return integer status
return function(words)
  local most_operands = words[1] == "schema" and 2 or 1
  local _, operands = arguments.simple("generate", words, {}, most_operands)
  local kind, config = operands[1], operands[2]
  if not KINDS[kind] then
    user_error.raise "generate takes schema, annotations or man"
  end
  return output(function()
    return KINDS[kind](config and options_of(config) or {})
  end)
end
