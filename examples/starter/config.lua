-- An experiment: only what differs from the base. Try `jobrun config.lua --help`.

---@type jobrun.Job
return {
  extends = "base.yaml",
  hidden = 64,
  lr = "${eval:0.64 / hidden}",
}
