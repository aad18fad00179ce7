/* A progress bar on stderr, if that is a terminal. Not thread-safe. */
#ifndef FARPOOL_CLI_PROGRESS_BAR_H
#define FARPOOL_CLI_PROGRESS_BAR_H

#include <farpool/status.h>

struct progress_bar {
    bool is_enabled;
    bool is_visible;
    fp_nanos start_time;
    fp_nanos next_draw_time; /* FP_FOREVER unless `is_enabled` */
};

void progress_bar_init(struct progress_bar *bar, bool is_requested);

/* Redraws the bar if `next_draw_time` has passed. `total_count` may be an estimate, or 0 if it is
 * unknown. */
void progress_bar_update(struct progress_bar *bar, uint64_t finished_count, uint64_t failed_count,
                         uint64_t total_count);

/* Erases the bar, before other text is printed. */
void progress_bar_hide(struct progress_bar *bar);

#endif
