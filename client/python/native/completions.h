/* Delivery of remote futures' outcomes to Python. All functions require the GIL. */
#ifndef FARPOOL_PYTHON_COMPLETIONS_H
#define FARPOOL_PYTHON_COMPLETIONS_H

#include "native.h"

/* Takes ownership of `future`, and returns a capsule for it, or nullptr with an exception set.
 * take_completions yields `tag` once the future has settled. */
PyObject *watch_future(struct client_binding *binding, fp_future *future, PyObject *tag);

/* The "O&" converter for that capsule. */
int parse_future(PyObject *capsule, fp_future **future);

#endif
