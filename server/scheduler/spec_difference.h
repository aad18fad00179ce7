/* Explains how two task specs differ. Thread-safe. */
#ifndef FARPOOL_SCHEDULER_SPEC_DIFFERENCE_H
#define FARPOOL_SCHEDULER_SPEC_DIFFERENCE_H

#include <farpool/status.h>

/* Returns the .proto name of the first field that differs between two packed Task messages, looking
 * inside Command and Options, or nullptr if none does. The string is static. */
const char *spec_find_difference(fp_bytes left, fp_bytes right);

#endif
