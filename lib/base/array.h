#ifndef FARPOOL_BASE_ARRAY_H
#define FARPOOL_BASE_ARRAY_H

/* The number of elements of `array`. For a pointer, -Wsizeof-pointer-div reports the mistake. */
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))

#endif
