-- Starts again from the latest checkpoint. At first there is none.
local files = require "jobrun.files"

local function before_command(job, process)
  local latest = files.latest(job.dir .. "/step-*.ckpt")
  if latest then
    table.insert(process.command, "--resume")
    table.insert(process.command, latest)
  end
end

return {
  command = { "python3", "train.py", "--out", "${run:dir}" },
  launch = { max_restarts = 3 },
  hooks = { job = { before_command = before_command } },
}
