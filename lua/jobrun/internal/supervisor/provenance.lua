-- Finds out which code a run has, while its ranks are already running. Runs that start at about one time share an answer.
local code_sources = require "jobrun.internal.plan.code_sources"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local checkout = lazy "jobrun.internal.platform.checkout"
local code_record = lazy "jobrun.internal.rundir.code_record"
local errand = lazy "jobrun.internal.agent.errand"
local python_facts = lazy "jobrun.internal.platform.python_facts"

local provenance = {}

-- From a question until a run that has ended no longer waits for the answer.
local SECONDS_OF_PATIENCE = 5
-- Code gets edited while a sweep runs. An answer holds for the longer of these, so that asking again costs little.
local LEAST_SECONDS_FRESH, TIMES_ITS_COST = 2, 10

---@class jobrun.Inquiry
---@field whom string
---@field began number
---@field answer? string
---@field expires number
---@field waiting table<jobrun.Provenance, fun(answer: string)>

---@type table<string, jobrun.Inquiry>
local inquiries = {}
local was_said = {}
---@type {dir: string, status: jobrun.Status}?
local earlier_run

---@class jobrun.Provenance
---@field package status jobrun.Status
---@field package lease jobrun.Lease
---@field package leader jobrun.Leader
---@field package attempts integer Those of earlier starts.
---@field package reference? {dir: string, status: jobrun.Status, since: string} Whose record it is compared with.
---@field package inquiries jobrun.Inquiry[]
local Provenance = {}
Provenance.__index = Provenance

---@param warning? string
---@param topic? string For one whose words vary.
local function warn_once(warning, topic)
  if warning and not was_said[topic or warning] then
    was_said[topic or warning] = true
    log.warn("%s", warning)
  end
end

---@package
---@param whom string
---@param work fun(): string
---@param earlier_answer? string
---@return jobrun.Inquiry
function Provenance:inquire(whom, work, earlier_answer)
  local inquiry = { whom = whom, began = system.clock(), expires = math.huge, waiting = {} }
  errand.start("jobrun:source", work, self.leader.children, function(answer)
    local now = system.clock()
    inquiry.answer = answer
    inquiry.expires = now + math.max(LEAST_SECONDS_FRESH, TIMES_ITS_COST * (now - inquiry.began))
    if answer ~= "" and (earlier_answer or "") ~= "" and answer ~= earlier_answer then
      local warning = "the code has changed during the sweep, before run %s started"
      warn_once(warning:format(self.status.number), "an edit")
    end
    for _, action in pairs(inquiry.waiting) do
      action(answer)
    end
  end)
  return inquiry
end

---@package
---@param whom string
---@param key string Tells it from other questions.
---@param work fun(): string
---@param take fun(provenance: jobrun.Provenance, answer: string)
function Provenance:ask(whom, key, work, take)
  local inquiry = inquiries[whom .. key]
  if not inquiry or system.clock() > inquiry.expires then
    inquiry = self:inquire(whom, work, inquiry and inquiry.answer)
    inquiries[whom .. key] = inquiry
  end
  if inquiry.answer then
    return take(self, inquiry.answer)
  end
  table.insert(self.inquiries, inquiry)
  inquiry.waiting[self] = function(answer)
    take(self, answer)
  end
end

---@param self jobrun.Provenance
---@param change? string
local function warn_of(self, change)
  warn_once(change and ("the code has changed since %s: %s"):format(self.reference.since, change))
end

---@param self jobrun.Provenance
---@param answer string
local function take_revision(self, answer)
  local revision, reference = checkout.decode(answer), self.reference
  if not revision or self.lease.lost then
    return
  elseif reference then
    warn_of(self, code_record.revision_change(reference.dir, reference.status, revision))
  end
  local problem = code_record.store_revision(self.status, revision, self.attempts)
  warn_once(problem)
  -- A failure is reported when the result is stored.
  self.lease:write_status()
end

---@param self jobrun.Provenance
---@param answer string
local function take_python(self, answer)
  local facts = python_facts.decode(answer)
  if not facts or self.lease.lost then
    return
  elseif self.reference then
    warn_of(self, code_record.python_change(self.reference.dir, facts))
  end
  warn_once(code_record.store_python(self.status.dir, facts, self.attempts))
end

---@return boolean
function Provenance:is_pending()
  for _, inquiry in ipairs(self.inquiries) do
    if not inquiry.answer then
      return true
    end
  end
  return false
end

---In a task, once the run has ended.
function Provenance:conclude()
  local function is_stopping()
    return loop.stop_signal() or self.leader:stop_signal()
  end
  for _, inquiry in ipairs(self.inquiries) do
    loop.wait_until(function()
      return inquiry.answer or is_stopping()
    end, inquiry.began + SECONDS_OF_PATIENCE - system.clock())
    inquiry.waiting[self] = nil
    if not inquiry.answer and not is_stopping() then
      warn_once(
        ("%s has not answered in %d s, so there is no record of what it knows of the code"):format(
          inquiry.whom,
          SECONDS_OF_PATIENCE
        )
      )
    end
  end
end

---For a sweep that goes on.
---@param dir string Of one of its earlier runs.
---@param status jobrun.Status
function provenance.compare_new_runs_with(dir, status)
  earlier_run = { dir = dir, status = status }
end

---@param run jobrun.Run
---@param status jobrun.Status
---@return {dir: string, status: jobrun.Status, since: string}?
local function reference_of(run, status)
  local own = { dir = status.dir, status = status, since = "the run last started" }
  if run.earlier and run.earlier.state == "submitted" then
    own.since = "the job was submitted"
  elseif run.description.request.sweep then
    own.since = "the sweep last ran"
  end
  if run.earlier then
    return own
  end
  return earlier_run and { dir = earlier_run.dir, status = earlier_run.status, since = own.since }
end

---Not in a task, and during the first attempt of this start.
---@param run jobrun.Run
---@param status jobrun.Status It gets `source`.
---@param lease jobrun.Lease
---@param leader jobrun.Leader
---@return jobrun.Provenance
function provenance.record(run, status, lease, leader)
  local self = setmetatable({ status = status, lease = lease, leader = leader, inquiries = {} }, Provenance)
  self.attempts, self.reference = status.attempts - 1, reference_of(run, status)
  local root = code_sources.checkout(run)
  if root then
    self:ask("git", root, function()
      return checkout.describe(root)
    end, take_revision)
  end
  local python, variables = code_sources.python(run)
  if python then
    local key = python
    for _, name in ipairs(text.sorted_keys(variables)) do
      key = ("%s\n%s=%s"):format(key, name, variables[name])
    end
    self:ask("Python", key, function()
      return python_facts.describe(python, variables)
    end, take_python)
  end
  return self
end

return provenance
