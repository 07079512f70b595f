local check = require "check"
local core_choice = require "jobrun.internal.rank.core_choice"
local topology = require "jobrun.internal.platform.topology"

-- From HWLOC_SYNTHETIC: 2 sockets of 2 nodes of 2 caches of 2 cores of 2 CPUs, numbered in order.
local machine = assert(topology.read())
machine.pci = { a = machine.node[2], b = machine.node[2], c = machine.node[3], d = machine.socket[2] }

local function range(first, last)
  local cpus = {}
  for cpu = first, last do
    table.insert(cpus, cpu)
  end
  return cpus
end

local function chosen(mode, gpus, allowed)
  local request = { mode = mode, topology = machine, allowed = allowed or range(0, 31), ranks = #gpus, buses = {} }
  local all = {}
  for rank = 0, #gpus - 1 do
    request.buses[rank] = gpus:sub(rank + 1, rank + 1)
  end
  for rank = 0, #gpus - 1 do
    local cpus, drawback = core_choice(request, rank)
    check.equal(cpus, range(cpus[1], cpus[#cpus]))
    all[rank + 1] = ("%d-%d%s"):format(cpus[1], cpus[#cpus], drawback and " " .. drawback or "")
  end
  return table.concat(all, ", ")
end

local cases = {}

function cases.each_mode_stays_near_the_gpu()
  check.equal(chosen("node", "cab"), "16-23, 8-15, 8-15")
  check.equal(chosen("socket", "cab"), "16-31, 0-15, 0-15")
  check.equal(chosen("exclusive", "cab"), "16-23, 8-11, 12-15")
  check.equal(chosen("core-complex", "caba"), "16-19, 8-11, 12-15, 8-11")
  check.equal(chosen("cores", "aaa"), "8-9, 10-11, 12-15")
  check.equal(chosen("node", "d"), "16-31")
end

function cases.only_the_jobs_own_cpus_are_given()
  check.equal(chosen("exclusive", "ab", range(12, 20)), "12-13, 14-15")
  check.equal(chosen("socket", "ac", range(12, 20)), "12-15, 16-20")
  check.equal(chosen("cores", "aaa", range(14, 20)), "14-14 crowded, 14-14 crowded, 15-15 crowded")
  check.equal(chosen("node", "a", range(0, 3)), "0-3 far")
  check.equal(chosen("cores", "aa", range(0, 3)), "0-1 far, 2-3 far")
end

function cases.ranks_whose_cpus_overlap_share_none()
  local siblings_apart = { 8, 10, 12, 14, 9, 11, 13, 15 }
  check.equal(chosen("cores", "aacc", siblings_apart), "8-9, 10-11, 12-13 far, 14-15 far")
  check.equal(chosen("cores", "ac", range(4, 11)), "8-11, 4-7 far")
  check.equal(chosen("cores", "cd"), "16-23, 24-31")
  check.equal(chosen("cores", "cdd", range(16, 24)), "16-17, 18-21, 22-24")
end

function cases.ranks_without_a_gpu_are_spread_evenly()
  check.equal(chosen("node", "--"), "0-7, 16-23")
  check.equal(chosen("socket", "----"), "0-15, 0-15, 16-31, 16-31")
  check.equal(chosen("exclusive", "---"), "0-9, 10-19, 20-31")
end

return check.job(cases)
