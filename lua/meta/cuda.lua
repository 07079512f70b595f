---@meta jobrun.internal.c.cuda
-- A failure is `nil, message`.

---@class jobrun.Gpu
---@field name string
---@field architecture integer
---@field driver_version integer
---@field uuid string As 16 bytes.
---@field bus string Its PCI address.

---@class jobrun.GpuLibrary
---@field path string
---@field version string Of NCCL and NVRTC.
---@field architectures integer[] Those of NVRTC.

---@class jobrun.GpuHealth
---@field uuid string As in "GPU-1a2b...". Empty if it is lost.
---@field is_lost boolean
---@field is_forbidden boolean This user may not ask all of it.
---@field error? string NVML's words for any other failure.
---@field uncorrected_errors integer
---@field awaits_remapping boolean
---@field failed_remapping boolean
---@field processes {pid: integer, bytes: integer}[] Bytes are -1 if they don't show.

---@class jobrun.Cuda
---@field provide fun(provider: (fun(what: string): string?, string?)) It opens a library at its first use; or gives the "kernels".
---@field open fun(library: string, path: string): jobrun.GpuLibrary?, string?
---@field health fun(): jobrun.GpuHealth[]?, string?
---@field sources fun(): string All that the kernels are compiled from.
---@field devices fun(): jobrun.Gpu[]?, string?
---@field start fun(index: integer, patience: number): string?, string? The device's name.
---@field make_id fun(): string?, string?
---@field join fun(comm: jobrun.Comm, id: string): boolean?, string?
---@field compile fun(target: string): string?, string?
local cuda = {}

return cuda
