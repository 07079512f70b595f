-- `launch.nodes`: a number, or MIN:MAX for an elastic job.
local node_count = {}

---@param nodes integer|string Checked.
---@return integer most
---@return integer? least Only if it is elastic.
function node_count.of(nodes)
  if math.type(nodes) then
    return nodes --[[@as integer]]
  end
  local least, most = tostring(nodes):match("^(%d+):(%d+)$")
  return tonumber(most, 10), tonumber(least, 10)
end

return node_count
