#include <farpool/plugin.h>

const fp_plugin farpool_plugin = {FP_PLUGIN_VERSION + 1, NULL, 0};
