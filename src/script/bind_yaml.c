/* jobrun.internal.c.yaml: libyaml's events. What they mean is decided in Lua. */
#include <string.h>
#include <yaml.h>

#include "script/bindings.h"

struct parser_handle {
    const struct jr_handle_type *type;
    bool is_open;
    yaml_parser_t parser;
    yaml_event_t event;
};

static const struct jr_handle_type parser_type = {"yaml parser", sizeof(struct parser_handle)};

static int parser_close(lua_State *L)
{
    struct parser_handle *handle = jr_check_handle(L, 1, &parser_type);
    if (handle->is_open) {
        yaml_event_delete(&handle->event);
        yaml_parser_delete(&handle->parser);
    }
    handle->is_open = false;
    return 0;
}

static struct parser_handle *push_parser(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    struct parser_handle *handle = jr_push_handle(L, &parser_type);
    handle->is_open = yaml_parser_initialize(&handle->parser);
    if (!handle->is_open)
        luaL_error(L, "out of memory");
    yaml_parser_set_input_string(&handle->parser, (const unsigned char *)text, length);
    return handle;
}

static bool advance(struct parser_handle *handle)
{
    yaml_event_delete(&handle->event);
    return yaml_parser_parse(&handle->parser, &handle->event);
}

static int push_error(lua_State *L, const yaml_parser_t *parser)
{
    lua_pushliteral(L, "error");
    lua_pushinteger(L, (lua_Integer)parser->problem_mark.line + 1);
    lua_pushstring(L, parser->problem != NULL ? parser->problem : "out of memory");
    lua_pushstring(L, parser->context);
    lua_pushinteger(L, (lua_Integer)parser->context_mark.line + 1);
    /* An unreadable byte has an offset and no line. */
    if (parser->error != YAML_READER_ERROR)
        return 5;
    lua_pushinteger(L, (lua_Integer)parser->problem_offset);
    return 6;
}

static void push_names(lua_State *L, const yaml_char_t *anchor, const yaml_char_t *tag)
{
    lua_pushstring(L, (const char *)anchor);
    lua_pushstring(L, (const char *)tag);
}

static int next_event(lua_State *L)
{
    static const char *const kinds[] = {
        [YAML_NO_EVENT] = "finish",
        [YAML_STREAM_END_EVENT] = "finish",
        [YAML_DOCUMENT_START_EVENT] = "document",
        [YAML_ALIAS_EVENT] = "alias",
        [YAML_SCALAR_EVENT] = "scalar",
        [YAML_SEQUENCE_START_EVENT] = "list",
        [YAML_SEQUENCE_END_EVENT] = "close",
        [YAML_MAPPING_START_EVENT] = "map",
        [YAML_MAPPING_END_EVENT] = "close",
    };
    struct parser_handle *handle = lua_touserdata(L, lua_upvalueindex(1));
    const yaml_event_t *event = &handle->event;
    do {
        if (!handle->is_open || !advance(handle))
            return push_error(L, &handle->parser);
    } while (kinds[event->type] == NULL);
    lua_settop(L, 0);
    lua_pushstring(L, kinds[event->type]);
    lua_pushinteger(L, (lua_Integer)event->start_mark.line + 1);
    if (event->type == YAML_ALIAS_EVENT) {
        push_names(L, event->data.alias.anchor, NULL);
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        push_names(L, event->data.sequence_start.anchor, event->data.sequence_start.tag);
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        push_names(L, event->data.mapping_start.anchor, event->data.mapping_start.tag);
    } else if (event->type == YAML_SCALAR_EVENT) {
        push_names(L, event->data.scalar.anchor, event->data.scalar.tag);
        lua_pushlstring(L, (const char *)event->data.scalar.value, event->data.scalar.length);
        lua_pushboolean(L, event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE);
    }
    return lua_gettop(L);
}

static int yaml_events(lua_State *L)
{
    push_parser(L);
    /* The second upvalue keeps the text alive. */
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, next_event, 2);
    return 1;
}

/* Counts without building anything, so that a huge file is refused cheaply. It stops at `deepest`
 * because libyaml's time grows with the square of the depth. */
static int yaml_has_more_nodes(lua_State *L)
{
    lua_Integer left = luaL_checkinteger(L, 2);
    lua_Integer deepest = luaL_checkinteger(L, 3);
    struct parser_handle *handle = push_parser(L);
    for (lua_Integer depth = 0;
         left >= 0 && depth <= deepest && advance(handle) && handle->event.type != YAML_NO_EVENT;) {
        yaml_event_type_t type = handle->event.type;
        bool opens = type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth += opens - (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT);
        left -= opens || type == YAML_SCALAR_EVENT || type == YAML_ALIAS_EVENT;
    }
    lua_pushboolean(L, left < 0);
    return 1;
}

int jr_open_yaml(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"events", yaml_events}, {"has_more_nodes", yaml_has_more_nodes}, {NULL, NULL}};
    luaL_newmetatable(L, parser_type.name);
    lua_pushcfunction(L, parser_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, functions);
    return 1;
}
