/* One rank's stdout or stderr: cuts it into lines for the rank's log and for the console. */
#pragma once

#include "base/buffer.h"
#include "supervisor/console.h"
#include "supervisor/drawing.h"
#include "supervisor/logs.h"
#include "supervisor/transcript.h"

/* Starts a line of stdout that is shown, with its label, from any rank. It travels in the stream
 * so that the line keeps its place among the others. */
#define JR_SHOW_MARK "\x1e\x11jr\x11"

struct jr_stream {
    int fd;               /* -1 once closed */
    struct jr_logs *logs; /* NULL for none */
    int log_index;
    enum jr_channel channel;
    bool is_shown;
    bool is_labelled;
    bool may_prompt;  /* its rank reads the terminal */
    bool is_terminal; /* the rank sees one, and not a pipe */
    char label[128];

    struct jr_buffer line; /* the unended line */
    bool line_is_marked;
    size_t logged;                   /* how much of it is in the log */
    size_t shown;                    /* and on the console */
    bool shows_log;                  /* in place of its bars, while another stream's are live */
    bool has_prompted;               /* in that line */
    struct jr_drawing drawing;       /* if the console is a terminal */
    struct jr_transcript transcript; /* if the rank sees one */

    /* Of stderr: its last bytes, and whether a Python traceback has begun in them. */
    struct jr_buffer tail;
    size_t unended_escape; /* at their end */
    bool has_new_traceback;
};

/* Handles one read's worth and returns its size: 0 at the end of the stream, -1 if nothing is
 * ready. */
long jr_stream_read(struct jr_stream *stream);

/* Handles what is in the pipe now. */
void jr_stream_read_pending(struct jr_stream *stream);

/* Whether it ends in a progress bar or a prompt that a terminal should show without its newline. */
bool jr_stream_has_live_text(const struct jr_stream *stream);
void jr_stream_show_live_text(struct jr_stream *stream);

/* Logs the rows of a bar that is no longer redrawn. */
void jr_stream_settle(struct jr_stream *stream);

/* Gives its terminal the console's size, less the label. True if that is a change. */
bool jr_stream_fit(const struct jr_stream *stream);

/* Ends an unended last line. */
void jr_stream_close(struct jr_stream *stream);
