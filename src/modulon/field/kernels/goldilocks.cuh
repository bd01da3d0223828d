// Goldilocks arithmetic on a GPU: p = 2^64 - 2^32 + 1. With phi = 2^32, phi^2 = phi - 1 and
// phi^3 = -1. Values are lazy: any u64 stands for its residue, until `canonical`.

#define GOLDILOCKS_P U64(0xffffffff00000001)
#define GOLDILOCKS_EPSILON U64(0xffffffff)  // 2^64 mod p

// Any u64 in, [0, p) out. One subtraction is enough because 2^64 < 2p.
FN u64 canonical(u64 x) { return x >= GOLDILOCKS_P ? x - GOLDILOCKS_P : x; }

#if BACKEND_CUDA

// Hidden from the compiler, these make it issue carry-free steps as multiply-adds, which balances
// the integer pipes. A square then has 8 additions against 4 narrow and 3 wide products.
__constant__ u32 opaque_zero = 0, opaque_minus_one = 0xffffffff;

// Declares registers and leaves the 128 bits of a b in the words t0..t3.
#define PTX_PRODUCT(a, b, zero)                                   \
    ".reg .u32 a0, a1, b0, b1, t0, t1, t2, t3, x, y, z;\n"        \
    ".reg .u64 wide;\n"                                           \
    "mov.b64 {a0, a1}, " a ";  mov.b64 {b0, b1}, " b              \
    ";\n"                                                         \
    "mul.wide.u32 wide, a0, b0;  mov.b64 {t0, t1}, wide;\n"       \
    "mul.wide.u32 wide, a0, b1;  mov.b64 {x, y}, wide;\n"         \
    "mad.lo.cc.u32 x, a1, b0, x;  madc.hi.cc.u32 y, a1, b0, y;\n" \
    "addc.u32 z, " zero                                           \
    ", 0;\n"                                                      \
    "add.cc.u32 t1, t1, x;  madc.lo.cc.u32 t2, a1, b1, y;  madc.hi.u32 t3, a1, b1, z;\n"

FN void product_words(u64 a, u64 b, u32* words) {
    asm("{\n" PTX_PRODUCT(
            "%4", "%5",
            "%6") "mov.b32 %0, t0;  mov.b32 %1, t1;  mov.b32 %2, t2;  mov.b32 %3, t3;\n}"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
        : "l"(a), "l"(b), "r"(opaque_zero));
}

FN u64 multiply(u64 a, u64 b) {
    u64 result;
    asm("{\n" PTX_PRODUCT("%1", "%2", "0")
        ".reg .u32 wraps, sign;\n"
        // (t1:t0) - t3 + t2 (phi - 1), which wraps around 2^64 -1, 0 or 1 times
        "sub.cc.u32 x, t0, t3;  subc.cc.u32 y, t1, 0;  subc.u32 wraps, 0, 0;\n"
        "mad.lo.cc.u32 x, t2, 0xffffffff, x;  madc.hi.cc.u32 y, t2, 0xffffffff, y;\n"
        "addc.u32 wraps, wraps, 0;\n"
        // each wrap is worth phi - 1
        "sub.cc.u32 x, x, wraps;  shr.s32 sign, wraps, 31;  subc.u32 y, y, sign;\n"
        "add.u32 y, y, wraps;\n"
        "mov.b64 %0, {x, y};\n}"
        : "=l"(result)
        : "l"(a), "l"(b));
    return result;
}

FN u64 montgomery_multiply(u64 a, u64 b) {
    u64 result;
    asm("{\n" PTX_PRODUCT("%1", "%2", "%3")
        ".reg .u32 sum, folded, borrow;\n"
        // (y:x) = (sum:t0) - (sum + carry), where sum = t0 + t1
        "add.cc.u32 sum, t0, t1;  addc.u32 folded, sum, 0;\n"
        "sub.cc.u32 x, t0, folded;  subc.u32 y, sum, 0;\n"
        // (t3:t2) - (y:x), less phi - 1 on a borrow
        "sub.cc.u32 x, t2, x;  subc.cc.u32 y, t3, y;  subc.u32 borrow, 0, 0;\n"
        "sub.cc.u32 x, x, borrow;  subc.u32 y, y, 0;\n"
        "mov.b64 %0, {x, y};\n}"
        : "=l"(result)
        : "l"(a), "l"(b), "r"(opaque_zero));
    return result;
}

// The shorter reduction here is exact for squares only. As a general product it would be wrong
// for 0x505b24abd * 0x98eb615bb72581bf, which random tests never find.
FN u64 montgomery_square(u64 a) {
    u64 result;
    asm("{\n"
        ".reg .u32 a0, a1, t0, t1, t2, t3, m0, m1, x, y, z, sum, folded, carry, borrow;\n"
        ".reg .u64 wide, first, second, third;\n"
        "mov.b64 {a0, a1}, %1;\n"
        "mul.wide.u32 wide, a0, a0;  mov.b64 {t0, t1}, wide;\n"
        "mul.wide.u32 wide, a1, a1;  mov.b64 {t2, t3}, wide;\n"
        "mul.wide.u32 wide, a0, a1;  mov.b64 {m0, m1}, wide;\n"
        // double the cross term and add it in
        "shl.b32 x, m0, 1;  shf.l.wrap.b32 y, m0, m1, 1;  shr.u32 z, m1, 31;\n"
        "add.cc.u32 t1, t1, x;  addc.cc.u32 t2, t2, y;  addc.u32 t3, t3, z;\n"
        // (t3 - folded : t2) + (-borrow : t1) + (carry + borrow), in one three-operand addition
        "add.cc.u32 sum, t0, t1;  addc.u32 folded, sum, 0;  addc.u32 carry, %2, 0;\n"
        "sub.cc.u32 t3, t3, folded;  subc.u32 borrow, 0, 0;\n"
        "mad.lo.u32 carry, borrow, %3, carry;  mov.b32 z, 0;\n"
        "mov.b64 first, {t2, t3};  mov.b64 second, {t1, borrow};  mov.b64 third, {carry, z};\n"
        "add.u64 second, second, first;  add.u64 %0, second, third;\n}"
        : "=l"(result)
        : "l"(a), "r"(opaque_zero), "r"(opaque_minus_one));
    return result;
}

FN u64 fold(u64 low, u64 high) {
    u64 result;
    asm("{\n"
        ".reg .u32 x, y, h0, h1;\n"
        "mov.b64 {x, y}, %1;  mov.b64 {h0, h1}, %2;\n"
        // (y + h0 + h1 : x) - h1, where a carry out of the top word is worth phi - 1
        "add.u32 y, y, h1;  add.cc.u32 y, y, h0;  addc.u32 h1, h1, 0;  addc.u32 y, y, 0;\n"
        "sub.cc.u32 x, x, h1;  subc.u32 y, y, 0;\n"
        "mov.b64 %0, {x, y};\n}"
        : "=l"(result)
        : "l"(low), "l"(high));
    return result;
}

#else

// The 128 bits of a b, lowest word first.
FN void product_words(u64 a, u64 b, u32* words) {
    const u64 low = a * b, high = mul_high_u64(a, b);
    words[0] = (u32)low, words[1] = (u32)(low >> 32);
    words[2] = (u32)high, words[3] = (u32)(high >> 32);
}

// a b, for any two u64.
FN u64 multiply(u64 a, u64 b) {
    const u64 low = a * b, high = mul_high_u64(a, b);
    const u64 top = high >> 32, middle = (high & GOLDILOCKS_EPSILON) * GOLDILOCKS_EPSILON;
    const u64 sum = low - top - (low < top ? GOLDILOCKS_EPSILON : 0) + middle;
    return sum + (sum < middle ? GOLDILOCKS_EPSILON : 0);  // a wrapped sum is below (phi - 1)^2
}

// a b / 2^64, for any two u64.
FN u64 montgomery_multiply(u64 a, u64 b) {
    const u64 low = a * b, high = mul_high_u64(a, b);
    const u64 quotient = low + (low << 32);                             // low / p mod 2^64
    const u64 excess = quotient - (quotient >> 32) - (quotient < low);  // quotient p / 2^64 < p
    return high - excess - (high < excess ? GOLDILOCKS_EPSILON : 0);
}

FN u64 montgomery_square(u64 a) { return montgomery_multiply(a, a); }

// low + high phi, for low and high below 2^63.
FN u64 fold(u64 low, u64 high) {
    const u64 part = low + (high >> 32) * GOLDILOCKS_EPSILON, sum = part + (high << 32);
    return sum + (sum < part ? GOLDILOCKS_EPSILON : 0);
}

#endif

// x 2^64, for any u64: (a + b phi)(phi - 1) = a phi - a - b. The constants add up to 2p.
FN u64 to_montgomery(u64 x) {
    const u64 low = (u32)x;
    return fold(U64(0x200000002) - low - (x >> 32), U64(0x1fffffffc) + low);
}
