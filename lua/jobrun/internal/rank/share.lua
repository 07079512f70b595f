-- A run's part of the machine and of the terminal, while others go beside it.
local process = require "jobrun.internal.c.process"

local share = {}

---@class jobrun.Share
---@field name string As in "run 3".
---@field gpus? string For CUDA_VISIBLE_DEVICES; absent where there are none to share out.
---@field cpus? integer[] Absent if it runs on all.
---@field cores integer How many it can count on.
---@field is_shown boolean Its ranks' output reaches the terminal.

---@param own jobrun.Share
---@param ranks integer
---@return table<string, any> variables `launch.env` may replace them.
function share.variables(own, ranks)
  local variables = { CUDA_VISIBLE_DEVICES = own.gpus }
  -- Several ranks get one thread each, as under torchrun.
  if ranks == 1 and not os.getenv("OMP_NUM_THREADS") then
    variables.OMP_NUM_THREADS = own.cores
  end
  return variables
end

---In a new process of the run.
---@param own jobrun.Share
function share.enter(own)
  process.limit_cores(own.cores)
  if own.cpus then
    local _, reason = process.bind(table.unpack(own.cpus))
    if reason then
      io.stderr:write("warning: this rank is not bound to its run's cores: " .. reason .. "\n")
    end
  end
end

---@param own jobrun.Share
---@param output jobrun.RankOutput It is changed.
---@param world_size integer
function share.adjust_output(own, output, world_size)
  output.label = ("[%s] "):format(own.name)
  if world_size > 1 then
    output.label = ("[%s, rank %d] "):format(own.name, output.rank)
  end
  output.reads_stdin, output.labels_stdout = false, true
  output.shows_stdout, output.shows_stderr = output.shows_stdout and own.is_shown, output.shows_stderr and own.is_shown
end

return share
