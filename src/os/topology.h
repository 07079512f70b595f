/* The machine's cores, caches and PCI devices, from hwloc. It is loaded only where ranks are bound.
 */
#pragma once

#include "base/error.h"

/* `kind` is core, cache (level 3), node, socket or pci; only the last has a `name`, as in
 * 0000:3b:00.0. Those of one kind come in the order of their places. `cpus` is as in "0-3,8". */
typedef void (*jr_topology_visitor)(const char *kind, const char *name, const char *cpus,
                                    void *context);

bool jr_topology_visit(jr_topology_visitor visit, void *context, struct jr_error *err);
