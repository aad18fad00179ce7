/* The module definition. */
#include "native.h"

PyMODINIT_FUNC PyInit__native();

PyMODINIT_FUNC PyInit__native()
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "farpool._native",
                                     .m_size = -1};
    PyMethodDef *tables[] = {client_methods, task_methods,   completion_methods, query_methods,
                             reader_methods, window_methods, token_methods};
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module != nullptr && i < sizeof tables / sizeof(PyMethodDef *); i++) {
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            Py_CLEAR(module);
    }
    return module;
}
