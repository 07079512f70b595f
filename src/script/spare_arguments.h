/* Lua passes on every result of a last argument, so a spare one is refused only where it asks for
 * something that the call would not do. */
#pragma once

#include "script/tensor_handle.h"

/* For an argument that would be ignored. Raises if the job wrote it. A further result of a call
 * passes, with a warning if it `is_suspect`. */
void jr_refuse_written(lua_State *L, int index, bool is_suspect, const char *message);

/* From argument `first` on, raises on a table of options, and on the name of another dtype or
 * device than `result` has. With NULL for `result`, names pass. */
void jr_refuse_spare_options(lua_State *L, int first, const struct jr_tensor *result);

/* Raises if the list at `index` has a hole or a named key, which its reader would pass over. The
 * error blames `argument`. */
void jr_refuse_spare_keys(lua_State *L, int index, int argument);

/* Whether it is a number that would change something as a factor or a step: any but 1. */
bool jr_is_factor(lua_State *L, int index);
