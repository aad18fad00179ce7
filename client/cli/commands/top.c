/* top: polls every server's statistics and draws them. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "io/events.h"
#include "view/top_screen.h"

#include <stdlib.h>
#include <unistd.h>

static constexpr fp_nanos RESPONSE_TIMEOUT = FP_SECOND; /* a slower server is shown as down */

struct top_state {
    struct pool_history *histories;
    fp_nanos next_poll_time;
    bool has_response;
    bool should_quit;
};

/* Records the samples, and redraws after each key press and resize until `next_poll_time`. */
static void show_pools(const fp_server_pools *servers, size_t server_count, void *context)
{
    struct top_state *top = context;
    top->has_response = true;
    fp_nanos now = fp_now();
    for (size_t i = 0; i < server_count; i++) {
        for (size_t j = 0; j < servers[i].pool_count; j++) {
            const fp_pool_details *pool = servers[i].pools[j];
            pool_history_add_sample(pool_history_get(&top->histories, &pool->report), pool, now);
        }
    }
    do {
        bool has_hung_up = !isatty(STDIN_FILENO);
        top->should_quit = has_hung_up || events_get_signal() || top_screen_poll_quit();
        if (top->should_quit)
            return;
        top_screen_draw(servers, server_count, &top->histories);
        events_wait(true, top->next_poll_time);
    } while (fp_now() < top->next_poll_time);
}

int command_top(fp_client *client, struct arguments *arguments)
{
    fp_error error;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return report_error("top needs a terminal; a script can use 'farpool stats --json'");
    if (events_init(&error) != FP_OK)
        return report_error("%s", error.message);
    if (!top_screen_open())
        return report_error("terminfo has no entry for TERM='%s'; try TERM=xterm",
                            getenv("TERM") ? getenv("TERM") : "");

    struct top_state top = {};
    fp_status status;
    do {
        top.has_response = false;
        top.next_poll_time = fp_deadline(arguments->options.interval);
        status = fp_client_list_pools(client, arguments->options.pool_filter, RESPONSE_TIMEOUT,
                                      show_pools, &top, &error);
    } while (top.has_response && !top.should_quit);
    top_screen_close();
    pool_history_free_all(top.histories);
    /* The errors of individual servers were on the screen. */
    return top.has_response ? 0 : report_status(status, &error);
}
