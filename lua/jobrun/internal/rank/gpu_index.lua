-- Which of the visible GPUs is a rank's.
local text = require "jobrun.internal.base.text"

---Raises if there is none for it.
---@param local_rank integer
---@param visible integer
---@param uses_nccl boolean
---@return integer index From 0.
return function(local_rank, visible, uses_nccl)
  local may_share = not uses_nccl or os.getenv("NCCL_HOSTID")
  -- A scheduler that gives each task its own GPU shows it only that one.
  if visible == 1 or may_share and visible > 0 then
    return local_rank % visible
  elseif local_rank >= visible then
    local message = "local rank %d needs a GPU, and %s are visible; start fewer ranks, or use --device cpu"
    error(message:format(local_rank, text.count(visible, "GPU")), 0)
  end
  return local_rank
end
