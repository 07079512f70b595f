-- Ends each of a sweep's runs whose loss is no number, or has not improved for `patience` steps. The next starts at once.
local best, best_step = math.huge, 0

local function on_metrics(job, metrics)
  if not metrics.loss then
    return
  elseif metrics.loss < best then
    best, best_step = metrics.loss, metrics.step
  elseif metrics.loss ~= metrics.loss or metrics.step - best_step >= job.opt.patience then
    job:succeed(("hopeless: no better loss since step %d"):format(best_step))
  end
end

return {
  patience = 3,
  train = { lr = 0.1, steps = 20, seconds = 0.05, out = "${run:dir}", metrics = "${run:dir}/metrics.jsonl" },
  sweep = { ["train.lr"] = { 0.1, 0.3, 1.5 } },
  command = { "python3", "-u", "train.py", "${flags:train}" },
  launch = { parallel = "auto" },
  hooks = { job = { on_metrics = on_metrics } },
}
