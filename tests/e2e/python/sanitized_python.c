/* Python with a sanitizer's runtime, which an instrumented extension needs in the main program. */
#include <Python.h>

/* The interpreter leaves memory allocated when it exits. */
[[gnu::visibility("default")]] int __lsan_is_turned_off();

int __lsan_is_turned_off()
{
    return 1;
}

int main(int argc, char **argv)
{
    return Py_BytesMain(argc, argv);
}
