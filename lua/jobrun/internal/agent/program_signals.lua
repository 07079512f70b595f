-- What a stop and a user's signal do to a program, which may be a trainer below wrappers.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"

local delivery = lazy "jobrun.internal.agent.delivery"
local recipients = lazy "jobrun.internal.agent.recipients"

local program_signals = {}

local SIGNALS = supervisor.signals
local FROM_SCHEDULERS = { [SIGNALS.TERM] = true, [SIGNALS.HUP] = true, [SIGNALS.USR1] = true, [SIGNALS.USR2] = true }
local HANDLING = { handler = true, trap = true }

---@param list jobrun.Recipient[]
---@param roles table<string, true>
---@return jobrun.Recipient[]
local function with_role(list, roles)
  local chosen = {}
  for _, recipient in ipairs(list) do
    if roles[recipient.role] then
      table.insert(chosen, recipient)
    end
  end
  return chosen
end

---@param list jobrun.Recipient[]
---@return boolean
local function have_ended(list)
  for _, recipient in ipairs(list) do
    if recipients.state(recipient) then
      return false
    end
  end
  return true
end

---A wrapper is stopped until the handlers have ended, and gets the signal then. So it neither starts its next command,
---nor takes away what the trainer needs, as a trap on EXIT might.
---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param signal integer
---@return boolean
function program_signals.interrupt(attempt, rank, signal)
  attempt.processes:signal(rank.rank, SIGNALS.CONT, true)
  local list = recipients.of(attempt, rank, signal)
  local wrappers = with_role(list, { wrapper = true })
  rank.handlers = with_role(list, HANDLING)
  delivery.to_each(wrappers, SIGNALS.STOP)
  delivery.once(with_role(list, { handler = true, trap = true, other = true }), signal, attempt.work.launch.grace / 4)
  for _, wrapper in ipairs(wrappers) do
    delivery.when(
      function()
        return not attempt:is_running() or have_ended(wrapper.handlers)
      end,
      math.huge,
      function()
        delivery.to_each({ wrapper }, signal)
        delivery.to_each({ wrapper }, SIGNALS.CONT)
      end
    )
  end
  return true
end

---It has until the grace runs out.
function program_signals.after_interrupts() end

---A rank that is being ended lasts as long as a process that handles the signal, even if its first has gone.
---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param exit jobrun.ProcessEvent Of its first process.
---@param on_end fun()
function program_signals.await_rest(attempt, rank, exit, on_end)
  if not rank.handlers and FROM_SCHEDULERS[exit.signal] then
    -- A scheduler's signal to every process has killed a wrapper, whose program polls.
    rank.handlers = with_role(recipients.of(attempt, rank, exit.signal), HANDLING)
  end
  delivery.when(
    function()
      return rank.was_killed or not attempt:is_running() or have_ended(rank.handlers or {})
    end,
    math.huge,
    function()
      if attempt:is_running() then
        on_end()
      end
    end
  )
end

---To those that handle it. If none does, the first process gets it.
---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param signal integer
function program_signals.forward(attempt, rank, signal)
  local handlers = with_role(recipients.of(attempt, rank, signal), HANDLING)
  if handlers[1] then
    delivery.once(handlers, signal, math.huge)
  else
    attempt.processes:signal(rank.rank, signal)
  end
end

return program_signals
