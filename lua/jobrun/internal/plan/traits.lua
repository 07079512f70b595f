-- What the rest of jobrun needs to know of each kind of rank. How one is run is for its driver, in agent/.

---@class jobrun.Traits
---@field driver "lua"|"program"
---@field has_collectives boolean It joins jobrun's own, on a device that jobrun chooses.
---@field is_python_job? boolean It has a Python network, or sets `launch.python`. Its GPU is then left to Python.
---@field reads_config_json boolean
---@field keeps_own_logs boolean So a resume leaves them alone.

---@type table<string, jobrun.Traits>
return {
  lua = { driver = "lua", has_collectives = true, reads_config_json = false, keeps_own_logs = false },
  python = {
    driver = "lua",
    has_collectives = true,
    is_python_job = true,
    reads_config_json = false,
    keeps_own_logs = false,
  },
  program = { driver = "program", has_collectives = false, reads_config_json = true, keeps_own_logs = true },
}
