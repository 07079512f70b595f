local check = require "check"
local examples = require "examples"
local keypath = require "jobrun.internal.data.keypath"
local merge = require "jobrun.internal.config.merge"
local null = require("jobrun").null
local trees = require "trees"

local cases = {}

local function merged(under_yaml, over_yaml)
  local under, over = trees.read(under_yaml), trees.read(over_yaml)
  local result = merge.trees(under, over)
  examples.same(trees.plain(under), trees.plain(trees.read(under_yaml)), "the lower tree")
  examples.same(trees.plain(over), trees.plain(trees.read(over_yaml)), "the upper tree")
  return trees.plain(result)
end

function cases.maps_merge_and_the_rest_replaces()
  examples.check(merged, {
    { "a: 1", "b: 2", gives = { a = 1, b = 2 } },
    { "a: {b: 1, c: 2}", "a: {c: 3}", gives = { a = { b = 1, c = 3 } } },
    { "a: {b: 1}", "a: {}", gives = { a = { b = 1 } } },
    { "a: [1, 2]", "a: [3]", gives = { a = { 3 } } },
    { "a: {b: 1}", "a: null", gives = { a = null } },
    { "a: 1", "a: {b: 2}", gives = { a = { b = 2 } } },
  })
end

function cases.an_option_of_another_type_starts_afresh()
  local under = "options: {x: {type: int, min: 1}}"
  examples.check(merged, {
    { under, "options: {x: {type: string}}", gives = { options = { x = { type = "string" } } } },
    { under, "options: {x: {type: int}}", gives = { options = { x = { type = "int", min = 1 } } } },
    { under, "options: {x: {min: 2}}", gives = { options = { x = { type = "int", min = 2 } } } },
    { "a: {x: {type: int, min: 1}}", "a: {x: {type: string}}", gives = { a = { x = { type = "string", min = 1 } } } },
  })
end

function cases.new_keys_come_last()
  check.equal(merge.trees(trees.read "{b: 1, a: 1}", trees.read "{c: 2, b: 2}").keys, { "b", "a", "c" })
end

function cases.luas_empty_table_empties_a_list()
  local empty = trees.read "{}"
  empty.may_be_list = true
  check.equal(merge.trees(trees.read "[1]", empty).items, {})
end

function cases.only_some_templates_may_become_a_map()
  local function may_become_a_map(yaml)
    return merge.may_become_a_map(trees.read(yaml))
  end
  examples.check(may_become_a_map, {
    { "${a}", gives = true },
    { "${load:a.yaml}", gives = true },
    { "${eval:a}", gives = true },
    { "${env:A}", gives = false },
    { "x${a}", gives = false },
    { "${a", gives = false },
    { "!!str ${a}", gives = false },
    { "1", gives = false },
  })
end

function cases.a_map_over_a_template_waits_for_its_value()
  local result = merge.trees(trees.read "${base}", trees.read "b: 3")
  check.equal(result.value, "${base}")
  local editor = keypath.editor(trees.read "{a: 1, b: 2}")
  result.patches[1](editor)
  check.equal(trees.plain(editor.root), { a = 1, b = 3 })
end

function cases.a_watcher_hears_of_new_and_replaced_keys()
  local heard = {}
  local function watch(path, node, replaced, siblings)
    heard[keypath.join(path)] = { value = node.value, replaced = replaced and replaced.value, siblings = siblings }
  end
  merge.trees(trees.read "a: {b: 1, c: 2}", trees.read "a: {b: 3, d: 4}", watch)
  check.equal(heard, {
    ["a.b"] = { value = 3, replaced = 1, siblings = {} },
    ["a.d"] = { value = 4, siblings = { "b", "c" } },
  })
end

return check.job(cases)
