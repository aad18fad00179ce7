/* Isolated plugins. A new process of the server's executable loads the plugin and acts as a worker,
 * so no plugin code runs in the server, even to list its functions. */
#ifndef FARPOOL_EXECUTION_PLUGIN_PLUGIN_HOST_H
#define FARPOOL_EXECUTION_PLUGIN_PLUGIN_HOST_H

/* argv[1] of a host; argv[2] is the plugin's path. */
static constexpr char PLUGIN_HOST_SERVE[] = "--internal-serve-plugin";
static constexpr char PLUGIN_HOST_LIST[] = "--internal-list-plugin";

/* Serves the worker protocol until end of file. Returns an exit code. */
int plugin_host_serve(const char *path);

/* Writes three strings for each function to stdout, each with a NUL: its name, its description,
 * and "1" if it is idempotent. Returns an exit code; the cause of a failure is on stderr. */
int plugin_host_list(const char *path);

#endif
