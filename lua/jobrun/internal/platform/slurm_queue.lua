-- Asks Slurm what it has in its queue.
local slurm_queue = {}

---@param script_path string
---@param with_ended? boolean Also the jobs that Slurm still remembers.
---@return boolean? has_job Nil if Slurm can't be asked.
function slurm_queue.has_script(script_path, with_ended)
  local states = with_ended and "--states=all " or ""
  local pipe = io.popen(("squeue --noheader %s--format=%%o 2>/dev/null"):format(states))
  if not pipe then
    return nil
  end
  local queue = pipe:read("a") or ""
  if not pipe:close() then
    return nil
  end
  return queue:find(script_path, 1, true) ~= nil
end

return slurm_queue
