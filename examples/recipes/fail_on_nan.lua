-- Fails as soon as the output shows a loss that is no number.
local function on_output(job, line)
  local loss = line:match "loss (%S+)"
  if loss == "nan" or loss == "inf" then
    job:fail("the loss has diverged: " .. line)
  end
end

return {
  lr = 0.1,
  command = { "python3", "train.py", "--out", "${run:dir}", "--lr", "${lr}" },
  hooks = { job = { on_output = on_output } },
}
