/* The ways in which a collective reduces. */
#pragma once

#include "tensor/kernel_args.h"

enum jr_combine_op { JR_SUM, JR_PROD, JR_MIN, JR_MAX, JR_AVG };

/* The operation that joins two ranks' values. */
JR_INLINE enum jr_binary_op jr_combine_step(enum jr_combine_op op)
{
    return op == JR_PROD ? JR_MUL : op == JR_MIN ? JR_MINIMUM : op == JR_MAX ? JR_MAXIMUM : JR_ADD;
}
