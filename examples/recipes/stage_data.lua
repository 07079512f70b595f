-- Copies the data to each node's own disk, once, before any rank starts.
local files = require "jobrun.files"
local process = require "jobrun.process"

local function prepare(job)
  if not files.kind(job.opt.staged) then
    -- Under another name first, so that a copy which was cut short is never taken for the data.
    local draft = job.opt.staged .. ".partial"
    assert(process.run { "rm", "-rf", draft })
    assert(process.run { "cp", "-r", job.opt.data, draft })
    assert(os.rename(draft, job.opt.staged))
  end
end

return {
  data = "data",
  staged = "${env:TMPDIR,/tmp}/staged-data",
  command = { "python3", "train.py", "--out", "${run:dir}", "--data", "${staged}" },
  hooks = { job = { prepare = prepare } },
}
