-- What `jobrun status` shows of a running job's ranks.
local text = require "jobrun.internal.base.text"

---@param value any
---@return string
local function cell(value)
  return value ~= nil and text.excerpt(tostring(value), 300) or "-"
end

---@param rank jobrun.RankState
---@return string
local function collective_cell(rank)
  if rank.waiting_in then
    return "in " .. rank.waiting_in
  elseif rank.last_call then
    return "after " .. rank.last_call
  end
  return rank.kept_others_waiting and "-" or "unknown"
end

---@param ranks jobrun.RankState[]
---@return string
return function(ranks)
  local rows, stacks = { { "rank", "host", "pid", "state", "step", "memory", "others waited", "collective" } }, {}
  for _, rank in ipairs(ranks) do
    rows[#rows + 1] = {
      cell(rank.rank),
      cell(rank.host),
      cell(rank.pid),
      rank.state .. (rank.waited and " " .. text.elapsed(rank.waited) or ""),
      cell(rank.step),
      rank.memory_kib and ("%d MiB"):format(rank.memory_kib // 1024) or "-",
      rank.kept_others_waiting and text.elapsed(rank.kept_others_waiting) or "unknown",
      collective_cell(rank),
    }
    if rank.stack then
      table.insert(stacks, ("\nrank %d:\n\t%s\n"):format(rank.rank, table.concat(rank.stack, "\n\t")))
    end
  end
  return "\n" .. text.columns(rows) .. table.concat(stacks)
end
