// The Python binding, whose interface is `Extension` in device/cpu.py. The same few functions serve
// every CPU kernel. It uses only the limited API of Python 3.11, so one build serves all later
// ones.
#include <Python.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <optional>

#include "device/native/runtime.hpp"

namespace modulon {
namespace {

// A launch's arguments as words. Buffers are held, and never converted or copied.
class Arguments {
  public:
    ~Arguments() {
        for (int i = 0; i < n_views_; ++i) PyBuffer_Release(&views_[i]);
    }

    // Returns false if it has set a Python exception.
    bool add(char letter, PyObject* value) {
        u64& word = words_[n_words_++];
        if (letter == 'i') {
            word = integer(value);
        } else if (letter == 'f') {
            const double number = PyFloat_AsDouble(value);
            std::memcpy(&word, &number, sizeof word);
        } else {
            word = value == Py_None ? 0 : address(value, letter == 'w');
        }
        return !PyErr_Occurred();
    }

    const u64* words() const { return words_; }

  private:
    // Any value from -2^63 to 2^64 - 1, in two's complement.
    static u64 integer(PyObject* value) {
        PyObject* number = PyNumber_Index(value);
        if (!number) return 0;
        int overflow;
        u64 word = PyLong_AsLongLongAndOverflow(number, &overflow);
        if (overflow) word = PyLong_AsUnsignedLongLong(number);
        Py_DECREF(number);
        return word;
    }

    u64 address(PyObject* value, bool writable) {
        Py_buffer& view = views_[n_views_];
        const int flags = PyBUF_C_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(value, &view, flags) != 0) return 0;
        ++n_views_;
        return reinterpret_cast<uintptr_t>(view.buf);
    }

    u64 words_[MAX_ARGUMENTS];
    Py_buffer views_[MAX_ARGUMENTS];
    int n_words_ = 0, n_views_ = 0;
};

// Lets other threads run while it lives.
class WithoutGil {
  public:
    WithoutGil() : thread_(PyEval_SaveThread()) {}
    ~WithoutGil() { take_gil(); }

    // Runs Python's signal handlers, and returns whether one raised.
    bool interrupted() {
        take_gil();
        const bool raised = PyErr_CheckSignals() != 0;
        PyEval_SaveThread();
        return raised;
    }

  private:
    // Python before 3.14 ends a daemon thread that asks for the GIL during shutdown. Unwinding
    // through C++ frames would abort the process, so the thread sleeps until the exit instead.
    void take_gil() {
        try {
            PyEval_RestoreThread(thread_);
        } catch (...) {
            for (;;) pause();
        }
    }

    PyThreadState* thread_;
};

// Reads the arguments of `launch` and `start` into `read`, and returns null if it has set an error.
PyObject* read_launch(PyObject* const* given, Py_ssize_t n_given, Arguments& arguments,
                      Launch& read) {
    if (n_given != 6 || !PyTuple_Check(given[4]) || !PyDict_Check(given[5])) {
        return PyErr_Format(PyExc_TypeError, "launch takes four integers, a tuple and a dict");
    }
    u64 integers[4];
    for (int i = 0; i < 4; ++i) {
        integers[i] = PyLong_AsUnsignedLongLong(given[i]);
        if (PyErr_Occurred()) return nullptr;
    }
    const auto [number, count, grain, threads] = integers;
    if (grain == 0 || threads == 0) {
        return PyErr_Format(PyExc_ValueError, "grain and threads must be positive");
    }

    const Kernel* kernel = built_kernels().at(number).kernel;
    PyObject *parameters = given[4], *values = given[5];
    const Py_ssize_t n_parameters = std::strlen(kernel->signature);
    const auto mismatch = [&] {
        return PyErr_Format(PyExc_TypeError, "the kernel %s takes: %s", kernel->name,
                            kernel->parameters);
    };
    if (PyTuple_Size(parameters) != n_parameters || PyDict_Size(values) != n_parameters) {
        return mismatch();
    }
    for (Py_ssize_t i = 0; i < n_parameters; ++i) {
        PyObject* value = PyDict_GetItemWithError(values, PyTuple_GetItem(parameters, i));
        if (!value) return mismatch();
        if (!arguments.add(kernel->signature[i], value)) return nullptr;
    }
    read = {kernel, arguments.words(), count, grain, threads};
    return Py_None;
}

// Returns what `run(interrupted)` does, or null if a signal handler has raised meanwhile.
template <class Run>
PyObject* without_gil(Run run) {
    bool faulted, raised = false;
    {
        WithoutGil released;
        faulted = run([&] { return raised = released.interrupted(); });
    }
    return raised ? nullptr : PyBool_FromLong(faulted);
}

PyObject* launch(PyObject* const* given, Py_ssize_t n_given) {
    Arguments arguments;
    Launch read;
    if (!read_launch(given, n_given, arguments, read)) return nullptr;
    return without_gil([&](const auto& interrupted) { return run_parallel(read, interrupted); });
}

// What `start` returns, in a capsule. The launch ends before its buffers are released.
struct Started {
    Arguments arguments;
    std::optional<BackgroundLaunch> launch;

    static constexpr char NAME[] = "modulon.Started";
    static Started* in(PyObject* capsule) {
        return static_cast<Started*>(PyCapsule_GetPointer(capsule, NAME));
    }
};

PyObject* start(PyObject* const* given, Py_ssize_t n_given) {
    auto started = std::make_unique<Started>();
    Launch read;
    if (!read_launch(given, n_given, started->arguments, read)) return nullptr;
    started->launch.emplace(read);
    PyObject* capsule =
        PyCapsule_New(started.get(), Started::NAME, [](PyObject* own) { delete Started::in(own); });
    if (capsule) started.release();
    return capsule;
}

PyObject* finish(PyObject* const* given, Py_ssize_t n_given) {
    if (n_given != 2) return PyErr_Format(PyExc_TypeError, "finish takes a launch and a bool");
    Started* started = Started::in(given[0]);
    if (!started) return nullptr;
    return without_gil([&](const auto& interrupted) {
        return started->launch->finish(given[1] == Py_True, interrupted);
    });
}

// Python's os.environ takes a microsecond to find that a variable is not set.
PyObject* environment(PyObject* const* given, Py_ssize_t n_given) {
    if (n_given != 1) return PyErr_Format(PyExc_TypeError, "environment takes one name");
    const char* name = PyUnicode_AsUTF8AndSize(given[0], nullptr);
    if (!name) return nullptr;
    const char* value = std::getenv(name);
    return PyUnicode_DecodeFSDefault(value ? value : "");
}

template <class Items, class Convert>
PyObject* list_of(const Items& items, Convert convert) {
    PyObject* list = PyList_New(items.size());
    for (size_t i = 0; list && i < items.size(); ++i) {
        PyObject* item = convert(items[i]);
        if (!item || PyList_SetItem(list, i, item) != 0) Py_CLEAR(list);
    }
    return list;
}

PyObject* isas(PyObject* const*, Py_ssize_t) {
    return list_of(supported_isas(),
                   [](const auto& isa) { return PyUnicode_FromString(isa.c_str()); });
}

PyObject* kernels(PyObject* const*, Py_ssize_t) {
    return list_of(built_kernels(), [](const BuiltKernel& built) {
        return Py_BuildValue("ssss", built.unit, built.isa, built.kernel->name,
                             built.kernel->parameters);
    });
}

// A function as Python calls it. No C++ exception may pass into the interpreter.
template <PyObject* (*function)(PyObject* const*, Py_ssize_t)>
PyMethodDef method(const char* name) {
    const auto guarded = +[](PyObject*, PyObject* const* given, Py_ssize_t n_given) {
        try {
            return function(given, n_given);
        } catch (const std::bad_alloc&) {
            return PyErr_NoMemory();
        } catch (const std::exception& error) {
            return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
        }
    };
    return {name, reinterpret_cast<PyCFunction>(guarded), METH_FASTCALL, nullptr};
}

}  // namespace
}  // namespace modulon

PyMODINIT_FUNC PyInit__native() {
    using namespace modulon;
    static PyMethodDef methods[] = {method<launch>("launch"),
                                    method<start>("start"),
                                    method<finish>("finish"),
                                    method<environment>("environment"),
                                    method<isas>("supported_isas"),
                                    method<kernels>("kernels"),
                                    {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods};
    return PyModuleDef_Init(&module);
}
