-- Seeds drawn from one seed, with SplitMix64. They are the same on every rank, and leave `math.random` alone.
local seeds = {}

---@param master integer
---@param index integer From 1.
---@return integer seed Of 32 bits.
function seeds.at(master, index)
  -- As floats, the sum would round the seed away.
  local whole_master, whole_index = math.tointeger(tonumber(master)), math.tointeger(tonumber(index))
  if not whole_master or not whole_index then
    error(("seeds.at takes a seed and an index, both integers; found %s and %s"):format(master, index), 2)
  end
  local x = whole_master + whole_index * 0x9e3779b97f4a7c15
  x = (x ~ x >> 30) * 0xbf58476d1ce4e5b9
  x = (x ~ x >> 27) * 0x94d049bb133111eb
  return (x ~ x >> 31) >> 32
end

---@param master integer As a rule, `ctx.seed`.
---@param count integer
---@return integer[]
function seeds.draw(master, count)
  if math.type(master) ~= "integer" or math.type(count) ~= "integer" or count < 0 then
    error("seeds.draw takes a seed, such as ctx.seed, and how many to draw", 2)
  end
  local list = {}
  for index = 1, count do
    list[index] = seeds.at(master, index)
  end
  return list
end

return seeds
