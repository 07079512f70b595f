-- A comparison as JSON.
local json_writer = require "jobrun.internal.data.json_writer"
local plain = require "jobrun.internal.data.plain"
local tree = require "jobrun.internal.data.tree"

local KEYS = { "dir", "state", "settings", "metrics" }
local SOURCE = { name = "comparison", layer = 0 }

---@param comparison jobrun.Comparison
---@return string
return function(comparison)
  local entries = {}
  for index, run in ipairs(comparison.runs) do
    local settings = tree.map { source = SOURCE }
    for _, setting in ipairs(comparison.settings) do
      if setting.values[run] then
        tree.put(settings, setting.key, setting.values[run])
      end
    end
    entries[index] = plain.ordered(KEYS, {
      dir = run.dir,
      state = run.status.state,
      settings = plain.from_node(settings),
      metrics = plain.from_node { keys = run.metrics.names, fields = run.metrics.values, source = SOURCE },
    })
  end
  return json_writer.encode(entries, "  ") .. "\n"
end
