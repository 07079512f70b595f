-- A sweep: three patch sizes, each at two learning rates.
return {
  extends = { "base.yaml", { ["override schedule"] = "quick" } },
  stride = "${eval:{max(1, kernel_size[1] // 2), max(1, kernel_size[2] // 2)}}",
  sweep = {
    kernel_size = { 5, 7, "9x5" },
    base_lr = { 1e-3, 4e-3 },
  },
}
