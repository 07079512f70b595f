/* Makes a log of what a rank writes to a terminal: plain lines, as they stay on the screen. Of a
 * bar that is redrawn it keeps the last state, and one now and then. A zeroed struct is a new one.
 */
#pragma once

#include "base/buffer.h"

struct jr_transcript {
    struct jr_buffer rows; /* the cursor's, after the ended ones that may still be redrawn */
    size_t row_start;      /* of the cursor's */
    bool is_overwriting;   /* the next text replaces that row */
    bool has_moved_up;     /* since the last text */
    bool is_on_logged_row; /* it has come up to one that is no longer held */
    bool ends_in_return;
    double redraws_until; /* 0, or until when the cursor is expected to move up again */
    double logged_at;
};

/* These add to `log`, and return false if memory runs out. */
bool jr_transcript_add(struct jr_transcript *transcript, const char *text, size_t length,
                       struct jr_buffer *log);

/* Once `redraws_until` has passed. */
bool jr_transcript_settle(struct jr_transcript *transcript, struct jr_buffer *log);

bool jr_transcript_close(struct jr_transcript *transcript, struct jr_buffer *log);
