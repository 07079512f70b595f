local check = require "check"
local examples = require "examples"
local keypath = require "jobrun.internal.data.keypath"
local trees = require "trees"

local cases = {}

local YAML = "{a: {b: 1, c: {d: 2}}, list: [x, {k: 3}], dotted.key: {e: 4}}"

function cases.split_keeps_empty_keys()
  examples.check(keypath.split, {
    { "a", gives = { "a" } },
    { "layers.2.size", gives = { "layers", "2", "size" } },
    { "a..b.", gives = { "a", "", "b", "" } },
    { "", gives = { "" } },
  })
end

function cases.join_may_stop_early()
  examples.check(keypath.join, {
    { { "a", "b", "c" }, gives = "a.b.c" },
    { { "a", "b", "c" }, 2, gives = "a.b" },
    { {}, gives = "" },
  })
end

function cases.overlaps_compares_whole_keys()
  examples.check(keypath.overlaps, {
    { "a.b", "a.b", gives = true },
    { "a", "a.b", gives = true },
    { "a.b.c", "a", gives = true },
    { "a.b", "a.bc", gives = false },
    { "a.b", "a.c", gives = false },
  })
end

function cases.get_goes_through_maps_lists_and_dotted_keys()
  local root = trees.read(YAML)
  local function get(dotted)
    local node = keypath.get(root, dotted)
    return node and trees.plain(node)
  end
  examples.check(get, {
    { "a.b", gives = 1 },
    { "a.c", gives = { d = 2 } },
    { "list.1", gives = "x" },
    { "list.2.k", gives = 3 },
    { "dotted.key.e", gives = 4 },
    { "dotted", gives = nil },
    { "a.b.c", gives = nil },
    { "list.0", gives = nil },
    { "list.01", gives = nil },
    { "list.3", gives = nil },
  })
end

function cases.follow_says_how_far_it_came()
  local root = trees.read(YAML)
  local function follow(dotted)
    local deepest, keys, found = keypath.follow(root, keypath.split(dotted))
    return { trees.plain(deepest), keys, found }
  end
  examples.check(follow, {
    { "a.c.d", gives = { 2, { "a", "c", "d" }, 3 } },
    { "a.c.x.y", gives = { { d = 2 }, { "a", "c", "x", "y" }, 2 } },
    { "dotted.key.x", gives = { { e = 4 }, { "dotted.key", "x" }, 1 } },
  })
end

function cases.all_lists_the_shallow_keys_first()
  local function all(most)
    return table.concat(keypath.all(trees.read(YAML), most), " ")
  end
  examples.check(all, {
    { 100, gives = "a list dotted.key a.b a.c dotted.key.e a.c.d" },
    { 3, gives = "a list dotted.key" },
  })
end

function cases.an_editor_leaves_the_original_alone()
  local function set(dotted)
    local original = trees.read "{a: {b: 1}, list: [2, 3]}"
    local editor = keypath.editor(original)
    editor:set(keypath.split(dotted), trees.read "9")
    examples.same(trees.plain(original), { a = { b = 1 }, list = { 2, 3 } }, "the original")
    return trees.plain(editor.root)
  end
  examples.check(set, {
    { "a.b", gives = { a = { b = 9 }, list = { 2, 3 } } },
    { "a.b.c", gives = { a = { b = { c = 9 } }, list = { 2, 3 } } },
    { "list.2", gives = { a = { b = 1 }, list = { 2, 9 } } },
    { "new.key", gives = { a = { b = 1 }, list = { 2, 3 }, new = { key = 9 } } },
  })
end

return check.job(cases)
