/* A supervisor's handle on an arena and its control block. */
#pragma once

#include "memory/arena.h"
#include "rank/control.h"
#include "script/bindings.h"

struct jr_control_handle {
    const struct jr_handle_type *type;
    struct jr_control *control; /* NULL once closed */
    struct jr_arena arena;
};

/* Raises if it is closed. */
struct jr_control_handle *jr_check_control(lua_State *L, int index);
