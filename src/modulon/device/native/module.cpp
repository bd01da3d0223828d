// The Python binding: one launch function serves every CPU kernel.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "device/native/runtime.hpp"

namespace nb = nanobind;

namespace modulon {
namespace {

// A launch's arguments as words. Buffers are held, and never converted or copied.
class Arguments {
  public:
    ~Arguments() {
        for (int i = 0; i < n_views_; ++i) PyBuffer_Release(&views_[i]);
    }

    void add(char letter, nb::handle value) {
        u64& word = words_[n_words_++];
        if (letter == 'i') {
            word = integer(value);
        } else if (letter == 'f') {
            const double number = nb::cast<double>(value);
            std::memcpy(&word, &number, sizeof word);
        } else {
            word = value.is_none() ? 0 : address(value, letter == 'w');
        }
    }

    const u64* words() const { return words_; }

  private:
    static u64 integer(nb::handle value) {
        u64 as_unsigned;
        if (nb::try_cast(value, as_unsigned)) return as_unsigned;
        i64 as_signed;
        if (nb::try_cast(value, as_signed)) return static_cast<u64>(as_signed);
        throw nb::type_error("a kernel argument is not a 64-bit integer");
    }

    u64 address(nb::handle value, bool writable) {
        Py_buffer& view = views_[n_views_];
        const int flags = PyBUF_C_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(value.ptr(), &view, flags) != 0) throw nb::python_error();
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

bool launch(size_t index, u64 count, u64 grain, u64 threads, nb::tuple values) {
    const Kernel* kernel = built_kernels().at(index).kernel;
    if (values.size() != std::strlen(kernel->signature)) {
        throw nb::type_error("a kernel was given the wrong number of arguments");
    }
    if (grain == 0 || threads == 0) throw nb::value_error("grain and threads must be positive");
    Arguments arguments;
    for (size_t i = 0; i < values.size(); ++i) arguments.add(kernel->signature[i], values[i]);

    bool faulted, raised = false;
    {
        WithoutGil released;
        faulted = run_parallel({kernel, arguments.words(), count, grain, threads},
                               [&] { return raised = released.interrupted(); });
    }
    if (raised) throw nb::python_error();
    return faulted;
}

// Python's os.environ takes a microsecond to find that a variable is not set.
const char* environment(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

nb::list kernels() {
    nb::list rows;
    for (const BuiltKernel& built : built_kernels()) {
        rows.append(nb::make_tuple(built.unit, built.isa, built.kernel->name));
    }
    return rows;
}

}  // namespace
}  // namespace modulon

NB_MODULE(_native, module) {
    module.def("supported_isas", &modulon::supported_isas);
    module.def("environment", &modulon::environment);
    module.def("kernels", &modulon::kernels);
    module.def("launch", &modulon::launch);
}
