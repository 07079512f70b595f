-- Which of a program's processes a signal is for. The first on each branch that handles it speaks for all below it,
-- such as a DataLoader's workers. A shell doesn't: its trap may not pass the signal on, or not before its command ends.
local helpers = require "jobrun.internal.agent.helpers"
local process_facts = require "jobrun.internal.agent.process_facts"
local shells = require "jobrun.internal.agent.shells"
local supervisor = require "jobrun.internal.c.supervisor"

local recipients = {}

---@class jobrun.Recipient
---@field pid integer
---@field started string
---@field role "handler"|"trap"|"wrapper"|"other" A trap is a shell that has one. A wrapper would die of the signal, and has a handler below it.
---@field is_below_trap boolean And may be stopped without that shell's noticing.
---@field handlers jobrun.Recipient[] The handlers and traps at or below it.

---@param pid integer
---@param signal integer
---@param is_below_trap boolean
---@param list jobrun.Recipient[]
---@return jobrun.Recipient[] handlers
local function collect(pid, signal, is_below_trap, list)
  local _, started = process_facts.state(pid)
  if not started or helpers.is_helper(pid) then
    return {}
  end
  local handlers = {}
  local recipient = { pid = pid, started = started, role = "other", is_below_trap = is_below_trap, handlers = handlers }
  table.insert(list, recipient)
  local disposition, is_shell = process_facts.disposition(pid, signal), shells.is_shell(pid)
  if disposition == "caught" and not is_shell then
    recipient.role, handlers[1] = "handler", recipient
    return handlers
  elseif is_shell and shells.traps(pid, signal) then
    recipient.role, handlers[1] = "trap", recipient
  end
  for _, child in ipairs(supervisor.children(pid)) do
    local is_trapped = is_below_trap or recipient.role == "trap" and not shells.has_as_job(pid, child)
    local below = collect(child, signal, is_trapped, list)
    table.move(below, 1, #below, #handlers + 1, handlers)
  end
  if recipient.role == "other" and handlers[1] and disposition ~= "ignored" then
    recipient.role = "wrapper"
  end
  return handlers
end

---In `train | tee log`, the end of tee would end the trainer. It ends by itself, with its input.
---@param list jobrun.Recipient[]
---@param writer integer
---@param filters table<integer, true>
local function find_filters(list, writer, filters)
  local out, err = process_facts.pipe(writer, 1), process_facts.pipe(writer, 2)
  for _, reader in ipairs(list) do
    local input = reader.role == "other" and not filters[reader.pid] and process_facts.pipe(reader.pid, 0)
    if input and (input == out or input == err) then
      filters[reader.pid] = true
      find_filters(list, reader.pid, filters)
    end
  end
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@return integer[] pids Its first process, and those of its group that have lost their parents.
local function roots_of(attempt, rank)
  local is_rank, roots = {}, {}
  for _, other in ipairs(attempt.ranks) do
    is_rank[other.pid] = not other.exit
  end
  for _, pid in ipairs(supervisor.children()) do
    if pid == rank.pid or not is_rank[pid] and process_facts.group(pid) == rank.pid then
      table.insert(roots, pid)
    end
  end
  return roots
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param signal integer
---@return jobrun.Recipient[] list Parents come before their children.
function recipients.of(attempt, rank, signal)
  local all, filters, list = {}, {}, {}
  for _, root in ipairs(roots_of(attempt, rank)) do
    collect(root, signal, false, all)
  end
  for _, recipient in ipairs(all) do
    if recipient.role == "handler" then
      find_filters(all, recipient.pid, filters)
    end
  end
  for _, recipient in ipairs(all) do
    if not filters[recipient.pid] then
      table.insert(list, recipient)
    end
  end
  return list
end

---@param recipient jobrun.Recipient
---@return string? state Nil once it has ended.
function recipients.state(recipient)
  local state, started = process_facts.state(recipient.pid)
  if started == recipient.started then
    return state
  end
end

return recipients
