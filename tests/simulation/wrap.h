#ifndef FARPOOL_SIMULATION_WRAP_H
#define FARPOOL_SIMULATION_WRAP_H

/* Defines the replacement of the function `name`, with the same type. The original is
 * __real_`name`. CMakeLists.txt passes --wrap to the linker for each use of this macro. */
#define WRAP(type, name, ...)                                                                      \
    typeof(name) __real_##name, __wrap_##name;                                                     \
    type __wrap_##name(__VA_ARGS__)

#endif
