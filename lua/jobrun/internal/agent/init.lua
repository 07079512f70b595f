-- Turns the leader's order to start into this supervisor's part of the attempt.
local board = require "jobrun.internal.c.control"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local new_group = require "jobrun.internal.agent.attempt"
local roster = require "jobrun.internal.plan.layout"
local worker = require "jobrun.internal.rank.worker"

local net = lazy "jobrun.internal.c.net"
local shared_memory = lazy "jobrun.internal.agent.shared_memory"

local attempt = {}

---The order, as it crosses the wire.
---@class jobrun.Start
---@field kind "start"
---@field roster jobrun.RosterEntry[]
---@field run integer Its number in a sweep.
---@field dir string
---@field number integer The attempt's, from 0.
---@field resumed boolean
---@field nonce string
---@field port integer A free one on the leader's machine, for programs that meet over TCP.
---@field device "cpu"|"cuda"
---@field uses_mpi boolean
---@field is_afresh? boolean The checkpoints are to be set aside.
---@field description? string The leader's, as YAML. This and the rest are there only for other nodes.
---@field args_text? string The leader's, to compare.
---@field replaced? jobrun.Replaced[]
---@field is_private? boolean
---@field probe? string A new name in the run directory, by which a node finds out whether it has the leader's disk.

---How this supervisor is connected with the others.
---@class jobrun.Wiring
---@field leader_address string As it is reached from here.
---@field interface? string The one that reaches it.
---@field token? string
---@field own_token? string From JOBRUN_TOKEN.
---@field listeners? integer[] For its ranks.

---@class jobrun.Attempt: jobrun.Start
---@field job jobrun.Run
---@field args string[]
---@field place jobrun.Placement
---@field wiring jobrun.Wiring

---@class jobrun.Part
---@field group jobrun.Group
---@field start fun() It may wait for the domain's other members.
---@field obey fun(order: table)

---@param start jobrun.Start
---@param place jobrun.Placement
---@param wiring jobrun.Wiring
---@param index integer
---@param is_cancelled fun(): boolean
---@return string? problem
local function set_up_board(start, place, wiring, index, is_cancelled)
  local domain, problem = start.roster[index + 1].domain, nil
  if place.makes_domain then
    local key = wiring.listeners and net.sign(wiring.token or "", "ranks " .. start.nonce)
    problem = board.create(roster.peers(start.roster, wiring.leader_address), place.domain_size, domain, key)
  end
  if problem or place.domain_size == place.count then
    return problem
  end
  return shared_memory.share(start, place, domain, is_cancelled)
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param index integer This member's.
---@param wiring jobrun.Wiring
---@param send fun(message: table)
---@return jobrun.Part
function attempt.part(start, work, index, wiring, send)
  local place = roster.place(start.roster, index)
  local part, early = { group = new_group(work, place, send) }, {}
  function part.obey(order)
    early[#early + 1] = order
  end
  function part.start()
    local problem = set_up_board(start, place, wiring, index, function()
      return events.is_orphaned or #early > 0 and early[#early].kind == "end"
    end)
    for number, listener in ipairs(wiring.listeners or {}) do
      net.bequeath(listener, number <= place.count and place.first + number - 1 or -1)
    end
    part.group:start(problem)
    function part.obey(order)
      part.group:obey(order)
    end
    early[#early + 1] = events.stop_signal and not work.outlives_stop and { kind = "stop", signal = events.stop_signal }
      or nil
    for _, order in ipairs(early) do
      part.obey(order)
    end
  end
  return part
end

---@param run jobrun.Run
---@param start jobrun.Start
---@param args string[]
---@param wiring jobrun.Wiring
---@return jobrun.Work
function attempt.work(run, start, args, wiring)
  local place, launch = roster.place(start.roster, run.seat.index), run.launch
  local facts = setmetatable({ job = run, args = args, place = place, wiring = wiring }, { __index = start })
  return {
    launch = launch,
    log_dir = start.dir,
    runs_programs = run.runs_programs,
    member = function(rank)
      local member = {
        rank = rank,
        label = ("[rank %d] "):format(rank),
        reads_stdin = rank == launch.stdin,
        shows_stdout = launch.print == "all" or rank == 0,
        labels_stdout = launch.print == "all",
        shows_stderr = true,
      }
      if run.adjust_member then
        run.adjust_member(member, rank - place.first + place.local_first, place)
      end
      return member
    end,
    enter = function(rank)
      return worker.enter(facts --[[@as jobrun.Attempt]], rank)
    end,
  }
end

return attempt
