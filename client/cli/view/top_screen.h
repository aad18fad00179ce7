/* The curses screen of `farpool top`. Only one thread may use it. */
#ifndef FARPOOL_CLI_TOP_SCREEN_H
#define FARPOOL_CLI_TOP_SCREEN_H

#include "view/pool_history.h"

/* Enters full-screen mode. Returns false if terminfo has no entry for TERM. */
[[nodiscard]] bool top_screen_open(void);
void top_screen_close(void);

/* Draws the pools and their running tasks, truncated to the terminal's current size. */
void top_screen_draw(const fp_server_pools *servers, size_t server_count,
                     struct pool_history **histories);

/* Consumes the pending key presses, and returns whether one was 'q'. Does not block. */
bool top_screen_poll_quit(void);

#endif
