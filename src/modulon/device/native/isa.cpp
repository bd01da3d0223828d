// Which instruction sets may run here. The features match the flags in cmake/kernels.cmake.
#include "device/native/runtime.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace modulon {

#if defined(__x86_64__)

// Read from CPUID directly: not every compiler's __builtin_cpu_supports knows VAES.
std::vector<std::string> supported_isas() {
    const auto has = [](u64 word, u64 bits) { return (word & bits) == bits; };
    unsigned eax, ebx, edx, basic = 0, extended_b = 0, extended_c = 0;
    __get_cpuid(1, &eax, &ebx, &basic, &edx);
    __get_cpuid_count(7, 0, &eax, &extended_b, &extended_c, &edx);
    unsigned saved_registers = 0;  // those that the operating system preserves
    if (has(basic, bit_OSXSAVE)) __asm__("xgetbv" : "=a"(saved_registers), "=d"(edx) : "c"(0));

    const bool aesni = has(basic, bit_SSE4_1 | bit_AES | bit_PCLMUL);
    const bool vaes = aesni && has(extended_c, bit_VAES | bit_VPCLMULQDQ);
    const bool avx2 = has(saved_registers, 0x06) && has(basic, bit_AVX | bit_FMA) &&
                      has(extended_b, bit_AVX2 | bit_BMI2);
    const bool avx512 = avx2 && has(saved_registers, 0xe0) &&
                        has(extended_b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);

    std::vector<std::string> isas = {"portable"};
    if (aesni) isas.push_back("aesni");
    if (avx2) isas.push_back("avx2");
    if (avx2 && vaes) isas.push_back("vaes256");
    if (avx512) isas.push_back("avx512");
    if (avx512 && vaes) isas.push_back("vaes512");
    return isas;
}

#elif defined(__aarch64__)

std::vector<std::string> supported_isas() {
    std::vector<std::string> isas = {"portable", "neon"};
#if defined(__linux__)
    const unsigned long crypto = HWCAP_AES | HWCAP_PMULL;
    if ((getauxval(AT_HWCAP) & crypto) == crypto) isas.push_back("armaes");
#elif defined(__APPLE__)
    isas.push_back("armaes");
#endif
    return isas;
}

#else

std::vector<std::string> supported_isas() { return {"portable"}; }

#endif

}  // namespace modulon
