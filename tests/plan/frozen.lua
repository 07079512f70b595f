local arguments = require "jobrun.internal.cli.arguments"
local check = require "check"
local description = require "jobrun.internal.config.description"
local layout = require "jobrun.internal.plan.layout"
local plan = require "jobrun.internal.plan"

local cases = {}

function cases.nothing_changes_a_frozen_plan()
  assert(io.open("c.yaml", "w")):write("command: ['true']"):close()
  local run = plan.freeze(plan.runs(description.read(arguments.parse("run", { "--attach", "never", "c.yaml" }))))[1]
  for owner, key in pairs { [run] = "dir", [run.launch] = "grace", [run.identity] = "index" } do
    assert(owner[key])
    check.fails("read-only", function()
      owner[key] = 1
    end)
  end
end

function cases.an_agent_finds_its_ranks_in_the_layout()
  local entries = {
    { ranks = 2, node = 0, domain = 0 },
    { ranks = 1, node = 1, domain = 1 },
    { ranks = 1, node = 1, domain = 2 },
    { ranks = 3, node = 1, domain = 1 },
  }
  check.equal(layout.assignment(entries, 3), {
    first = 4,
    count = 3,
    world_size = 7,
    node = 1,
    nodes = 2,
    local_first = 2,
    local_size = 5,
    is_first_on_node = false,
    domain = 1,
    domain_size = 4,
    domain_agents = 2,
    makes_arena = false,
  })
end

return check.job(cases)
