/* Lua passes on every result of a last argument, so a spare one is refused only where it asks for
 * something that the call would not do. */
#pragma once

#include "script/tensor_handle.h"

/* Whether the job wrote this argument, which would be ignored. It warns where it can't tell, and of
 * a further result of a call that `is_suspect`. `level` is 1 if the job calls this C function, and
 * 2 if it calls a Lua function that passes its arguments on in the same places. */
bool jr_is_written(lua_State *L, int index, bool is_suspect, const char *message, int level);

/* Raises if `jr_is_written`. */
void jr_refuse_written(lua_State *L, int index, bool is_suspect, const char *message);

/* Warns, once for each line of the job, unless the argument is a further result of a call. */
void jr_warn_of_spare(lua_State *L, int index, const char *message);

bool jr_has_keys(lua_State *L, int index);

/* From argument `first` on, raises on a table of options, and on the name of another dtype or
 * device than `result` has. With NULL for `result`, names pass. */
void jr_refuse_spare_options(lua_State *L, int first, const struct jr_tensor *result);

/* Raises if the list at `index` has a hole or a named key, which its reader would pass over. The
 * error blames `argument`. */
void jr_refuse_spare_keys(lua_State *L, int index, int argument);

/* Whether it is a number that would change something as a factor or a step: any but 1. */
bool jr_is_factor(lua_State *L, int index);
