local check = require "check"
local examples = require "examples"
local spelling = require "jobrun.internal.base.spelling"

local cases = {}

function cases.nearest_allows_an_edit_for_three_letters()
  examples.check(spelling.nearest, {
    { "epoch", { "lr", "epochs" }, gives = "epochs" },
    { "sede", { "seed" }, gives = "seed" },
    { "Batch-Size", { "batch_size" }, gives = "batch_size" },
    { "warmup", { "wormip", "warmups", "warmip" }, gives = "warmups" },
    { "seed", { "seed" }, gives = nil },
    { "seed", { "send_", "name" }, gives = nil },
    { "a", { "b" }, gives = nil },
    { ("x"):rep(81), { ("x"):rep(82) }, gives = nil },
  })
end

function cases.a_hint_is_empty_without_a_candidate()
  examples.check(spelling.hint, {
    { "sede", { "seed" }, gives = "; did you mean 'seed'?" },
    { "other", { "seed" }, gives = "" },
  })
end

function cases.a_key_is_found_at_another_depth()
  examples.check(spelling.key_hint, {
    { "lr", { "train.lr" }, gives = "; did you mean 'train.lr'?" },
    { "train.seed", { "seed" }, gives = "; did you mean 'seed'?" },
    { "train.lr", { "model.lr", "train.lrs" }, gives = "; did you mean 'train.lrs'?" },
    { "train.lr", { "train.xyz", "model.lr" }, gives = "; did you mean 'model.lr'?" },
    { "lr", { "train.max_lr" }, gives = "" },
  })
end

function cases.relatives_are_no_slips()
  examples.check(spelling.is_slip, {
    { "lanuch", "launch", gives = true },
    { "lauch", "launch", gives = true },
    { "Launch", "launch", gives = true },
    { "batch-size", "batch_size", gives = true },
    { "launch", "launch", gives = false },
    { "haunch", "launch", gives = false },
    { "beta1", "beta2", gives = false },
    { "layer12", "layer21", gives = false },
    { "loss_g", "loss_d", gives = false },
    { "layers", "layer", gives = false },
    { "sede", "seed", gives = false },
  })
end

return check.job(cases)
