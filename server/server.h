/* The whole server, from start to exit. */
#ifndef FARPOOL_SERVER_H
#define FARPOOL_SERVER_H

#include "config/config.h"

/* Serves until a shutdown or a stop signal has completed. Call it on the main thread. It exits the
 * process itself if recovery fails or a task does not stop. */
[[nodiscard]] fp_status server_run(const struct config *config, fp_error *error);

#endif
