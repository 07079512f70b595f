---@meta jobrun.internal.c.comm
-- docs/collectives.md is the reference.

---@alias jobrun.Operation "sum"|"prod"|"min"|"max"|"avg"

---@class jobrun.Comm
---@field rank integer
---@field size integer
local Comm = {}

function Comm:barrier() end

---@generic T: jobrun.Tensor|number
---@param value T A tensor is reduced in place.
---@param operation? jobrun.Operation
---@return T
function Comm:allreduce(value, operation) end

---@param tensor jobrun.Tensor
---@param root? integer
---@return jobrun.Tensor
function Comm:broadcast(tensor, root) end

---@param tensor jobrun.Tensor
---@param operation? jobrun.Operation
---@param root? integer
---@return jobrun.Tensor
function Comm:reduce(tensor, operation, root) end

---@param out jobrun.Tensor
---@param tensor jobrun.Tensor
---@return jobrun.Tensor out
function Comm:allgather(out, tensor) end

---@param out jobrun.Tensor
---@param tensor jobrun.Tensor
---@param operation? jobrun.Operation
---@return jobrun.Tensor out
function Comm:reduce_scatter(out, tensor, operation) end

---@param out jobrun.Tensor
---@param tensor jobrun.Tensor
---@return jobrun.Tensor out
function Comm:alltoall(out, tensor) end

---@param out? jobrun.Tensor Needed on the root.
---@param tensor jobrun.Tensor
---@param root? integer
---@return jobrun.Tensor? out
function Comm:gather(out, tensor, root) end

---@param out jobrun.Tensor
---@param tensor? jobrun.Tensor Needed on the root.
---@param root? integer
---@return jobrun.Tensor out
function Comm:scatter(out, tensor, root) end

---@param tensor jobrun.Tensor
---@param peer integer
---@return jobrun.Tensor
function Comm:send(tensor, peer) end

---@param tensor jobrun.Tensor
---@param peer integer
---@return jobrun.Tensor
function Comm:recv(tensor, peer) end

---Sends and receives at once, so it works in a ring.
---@param out jobrun.Tensor
---@param source integer
---@param tensor jobrun.Tensor
---@param destination integer
---@return jobrun.Tensor out
function Comm:sendrecv(out, source, tensor, destination) end

---@param color? integer Nil to join none.
---@param key? integer
---@return jobrun.Comm?
function Comm:split(color, key) end

local native = { methods = Comm }

---@param transport? integer|string A listening socket, or the MPI module's path.
---@return jobrun.Comm?
---@return string? message
function native.join_world(transport) end

---Raises if a call from which this rank has gone ahead turns out not to match.
function native.catch_up() end

---The same without waiting, for the calls that all ranks have made.
---@return boolean?
---@return string? message
function native.compare_made_calls() end

---@param world jobrun.Comm
---@param grace number Seconds for MPI to finish, after which the process exits with 0.
---@return boolean?
---@return string? message
function native.leave_world(world, grace) end

---In place of that, in a job that is being ended.
---@param world jobrun.Comm
function native.leave_early(world) end

---@param comm jobrun.Comm
---@param bytes string
---@param root? integer
---@param ... any The method's spare arguments, which are checked.
---@return string? bytes
---@return string? message
function native.broadcast_bytes(comm, bytes, root, ...) end

---@param comm jobrun.Comm
---@param bytes string
---@param ... any
---@return string? joined Each rank's bytes, padded to one length.
---@return string? message
function native.allgather_bytes(comm, bytes, ...) end

return native
