-- Halves the batch after running out of memory, until it fits.
local function on_failure(job, failure)
  local is_out_of_memory = failure.kind == "memory" or failure.message:find "out of memory"
  if is_out_of_memory and job.opt.batch_size > 1 then
    job.opt.batch_size = job.opt.batch_size // 2
    return "restart"
  end
end

return {
  batch_size = 64,
  command = { "python3", "train.py", "--out", "${run:dir}", "--batch-size", "${batch_size}" },
  hooks = { job = { on_failure = on_failure } },
}
