-- The rendezvous through a launcher's own key-value store: rank 0 gives one word, and the others get it.
local lazy = require "jobrun.internal.base.lazy"
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local net = require "jobrun.internal.c.net"
local user_error = require "jobrun.internal.base.user_error"

local SECONDS_TO_LOOK_AGAIN = 2

local STORES = {
  pmi = lazy "jobrun.internal.rendezvous.pmi",
  pmix = lazy "jobrun.internal.rendezvous.pmix",
  torch = lazy "jobrun.internal.rendezvous.torch_store",
}

---@param name "pmi"|"pmix"|"torch"
---@param seconds number
---@return jobrun.Way
return function(name, seconds)
  local store, endpoints, is_fresh = STORES[name], {}, true
  ---@type jobrun.Way
  return {
    job = "",
    where = "the launcher's store",
    bind = "",
    store = name,
    listen = function()
      return net.listen("")
    end,
    publish = function(rendezvous)
      -- Anyone can read torchrun's store.
      store.share(rendezvous:leader_record(name ~= "torch"), seconds, rendezvous)
    end,
    look_up = function(rendezvous)
      local found = leader_record.read(store.share(nil, seconds, rendezvous))
      if not found then
        return user_error.raise("what came through the launcher's store is no address; give --rendezvous")
      end
      endpoints = found
    end,
    find = function()
      if store.may_be_stale and not is_fresh then
        endpoints = leader_record.read(user_error.catch(store.share, nil, SECONDS_TO_LOOK_AGAIN) or "") or endpoints
      end
      is_fresh = false
      return endpoints, "the leader has no address that others can reach"
    end,
  }
end
