// Gathers the kernel tables of all units. The build writes units.inc.
#include "device/native/runtime.hpp"

namespace modulon {

#define UNIT(unit, isa) extern const Kernel unit##_##isa[];
#include "units.inc"
#undef UNIT

const std::vector<BuiltKernel>& built_kernels() {
    static const std::vector<BuiltKernel> kernels = [] {
        std::vector<BuiltKernel> found;
        const auto add = [&](const char* unit, const char* isa, const Kernel* table) {
            for (; table->name; ++table) found.push_back({unit, isa, table});
        };
#define UNIT(unit, isa) add(#unit, #isa, unit##_##isa);
#include "units.inc"
#undef UNIT
        return found;
    }();
    return kernels;
}

}  // namespace modulon
