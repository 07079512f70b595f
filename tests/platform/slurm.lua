local check = require "check"
local examples = require "examples"
local slurm = require "jobrun.internal.platform.slurm"

local cases = {}

function cases.host_lists_are_expanded_in_order()
  examples.check(slurm.hosts, {
    { "node-1.example", gives = { "node-1.example" } },
    { "b,a", gives = { "b", "a" } },
    { "n[9-11]", gives = { "n9", "n10", "n11" } },
    { "a,b[001,009-010],c", gives = { "a", "b001", "b009", "b010", "c" } },
    { "n[1-2]-ib", gives = { "n1-ib", "n2-ib" } },
    { "r[1-2]n[3,5]", gives = { "r1n3", "r1n5", "r2n3", "r2n5" } },
  })
end

function cases.a_malformed_list_gives_nothing()
  for _, list in ipairs { "", "a,", ",a", "a,,b", "a b", "n[1", "n1]", "n[]", "n[a]", "n[1,]", "n[1-]", "n[2-1]" } do
    examples.same(slurm.hosts(list), nil, list)
  end
end

function cases.the_number_of_hosts_is_bounded()
  local function count(list)
    local hosts = slurm.hosts(list)
    return hosts and #hosts
  end
  examples.check(count, {
    { "n[1-65536]", gives = 65536 },
    { "n[1-65537]", gives = nil },
    { "a,n[1-65536]", gives = nil },
    { "r[1-300]n[1-300]", gives = nil },
    { "n[99999999999999999999]", gives = nil },
  })
end

return check.job(cases)
