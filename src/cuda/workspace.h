/* GPU memory that every kernel is given beside its arguments. This header is GPU source too. */
#ifndef JR_WORKSPACE_H
#define JR_WORKSPACE_H

#include "tensor/kernel_args.h"

/* Threads that share the reduction of a whole tensor. */
#define JR_PARTS 4096

enum jr_fault_kind { JR_NO_FAULT, JR_FAULT_ROW, JR_FAULT_LABEL };

struct jr_fault {
    jr_int kind, found, most;
};

struct jr_workspace {
    struct jr_fault fault;
    /* Each part's sum; or in `integer`, the index of its best element. */
    struct jr_number parts[JR_PARTS];
};

#endif
