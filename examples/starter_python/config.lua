-- An experiment: only what differs from the base. Try `jobrun config.lua train.steps=500`.

---@type jobrun.Job
return {
  extends = "base.yaml",
  model = { hidden = 64 },
  train = { lr = "${eval:0.64 / model.hidden}" },
}
