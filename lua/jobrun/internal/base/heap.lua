-- A fork costs in proportion to the memory that its parent has touched, and Lua lets garbage grow as large as what is
-- live. Lowering the collector's pause would slow the ranks, which inherit it.
local heap = {}

local GROWTH, SLACK_KIB = 1.15, 4096

local live_kib = 0

---Collects once there is more than a little garbage. For a process that holds much, and forks often.
function heap.keep_small()
  if collectgarbage "count" > math.max(live_kib * GROWTH, live_kib + SLACK_KIB) then
    collectgarbage()
    live_kib = collectgarbage "count"
  end
end

return heap
