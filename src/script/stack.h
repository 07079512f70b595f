/* Where a rank's Lua is, put in the control block when the supervisor asks and when the process
 * crashes. */
#pragma once

#include <lua.h>

void jr_stack_serve(lua_State *L);

/* Now, unasked. */
void jr_stack_note(lua_State *L);

/* One line for each frame, innermost first. It allocates nothing. */
void jr_stack_describe(lua_State *L, char *text, size_t size);
