// The AES S-box as a Boolean circuit, in the common subset of C++, CUDA and OpenCL C.
//
// The includer supplies `Word`, any type with bitwise operators. It may define GATE(F, a, b, c) as
// a three-input instruction whose truth table is F(0xF0, 0xCC, 0xAA).

#ifndef GATE
#define GATE(F, a, b, c) F(a, b, c)
#endif

#define XNOR(a, b, unused) (~((a) ^ (b)))
#define XOR3(a, b, c) ((a) ^ (b) ^ (c))
#define XNOR3(a, b, c) (~XOR3(a, b, c))
#define XOR_AND(a, b, c) ((a) ^ ((b) & (c)))
#define XNOR_AND(a, b, c) (~XOR_AND(a, b, c))
#define XOR_ANDNOT(a, b, c) ((a) ^ ((b) & ~(c)))
#define XOR_OR(a, b, c) ((a) ^ ((b) | (c)))
#define AND_XOR(a, b, c) ((a) & ((b) ^ (c)))
#define MUX(a, b, c) (((a) & (b)) | (~(a) & (c)))
#define MUX_NOT(a, b, c) MUX(a, ~(b), c)

// bits[i] holds bit i of many bytes. These 66 gates come from a local search that started at the
// 113 two-input gates of Boyar, Peralta and Calik; the wires have no meaning of their own.
FN void sbox(Word* bits) {
    const Word x0 = bits[0], x1 = bits[1], x2 = bits[2], x3 = bits[3];
    const Word x4 = bits[4], x5 = bits[5], x6 = bits[6], x7 = bits[7];
    const Word t0 = x1 ^ x7;
    const Word t1 = GATE(XOR3, x2, x4, t0);
    const Word t2 = GATE(XOR3, t1, x2, x3);
    const Word t3 = GATE(XOR_ANDNOT, x6, t1, t2);
    const Word t4 = x7 ^ x2;
    const Word t5 = GATE(XOR3, x6, x0, x5);
    const Word t6 = x1 ^ t5;
    const Word t7 = GATE(XOR3, x4, x5, t4);
    const Word t8 = GATE(XOR3, t7, t5, t2);
    const Word t9 = GATE(XOR3, t7, x0, t8);
    const Word t10 = t7 ^ t9;
    const Word t11 = GATE(AND_XOR, t10, x7, x4);
    const Word t12 = t0 ^ t1;
    const Word t13 = GATE(XOR_AND, t11, t7, t12);
    const Word t14 = t4 ^ t6;
    const Word t15 = t1 ^ t14;
    const Word t16 = GATE(XOR_AND, t11, t4, t9);
    const Word t17 = GATE(XOR3, t14, t10, t16);
    const Word t18 = GATE(XOR_ANDNOT, t17, x0, t15);
    const Word t19 = t3 ^ t18;
    const Word t20 = GATE(XOR3, t3, x3, t13);
    const Word t21 = GATE(XOR_AND, t13, x7, t5);
    const Word t22 = GATE(XOR_OR, t21, t0, t8);
    const Word t23 = t2 ^ x0;
    const Word t24 = GATE(XOR_AND, t20, t23, t14);
    const Word t25 = GATE(XOR_ANDNOT, t16, t0, t5);
    const Word t26 = GATE(XOR_OR, t25, t8, t6);
    const Word t27 = GATE(XOR_AND, t19, t22, t24);
    const Word t28 = GATE(XOR_ANDNOT, t27, t26, t19);
    const Word t29 = GATE(MUX_NOT, t24, t28, t19);
    const Word t30 = GATE(MUX_NOT, t28, t26, t19);
    const Word t31 = GATE(MUX_NOT, t29, t30, t24);
    const Word t32 = GATE(MUX, t27, t22, t26);
    const Word t33 = GATE(XOR_OR, t28, t30, t22);
    const Word t34 = GATE(AND_XOR, t31, t5, t8);
    const Word t35 = GATE(XOR_AND, t34, t5, t29);
    const Word t36 = t33 ^ t32;
    const Word t37 = t36 & t2;
    const Word t38 = GATE(XOR_AND, t37, x0, t32);
    const Word t39 = t29 ^ t33;
    const Word t40 = t31 ^ t36;
    const Word t41 = t39 ^ t40;
    const Word t42 = t32 ^ t41;
    const Word t43 = GATE(XOR_AND, t34, t8, t42);
    const Word t44 = GATE(XOR_AND, t43, t6, t29);
    const Word t45 = GATE(AND_XOR, t41, x4, x7);
    const Word t46 = GATE(XOR_AND, t45, t12, t40);
    const Word t47 = GATE(XOR3, t38, t44, t46);
    const Word t48 = GATE(XNOR_AND, t47, t0, t31);
    const Word t49 = GATE(XOR_AND, t35, t7, t40);
    const Word t50 = GATE(XOR_AND, t49, t9, t39);
    const Word t51 = GATE(XOR3, t50, t38, t48);
    const Word t52 = GATE(AND_XOR, t42, t0, t6);
    const Word t53 = GATE(XOR3, t47, t51, t52);
    const Word t54 = GATE(XOR_AND, t53, t15, t32);
    const Word t55 = GATE(XOR_AND, t46, t33, t14);
    const Word t56 = GATE(XNOR, t54, t55, t55);
    const Word t57 = GATE(XOR_AND, t49, t41, t10);
    const Word t58 = GATE(XOR_AND, t57, t1, t36);
    const Word t59 = t55 ^ t58;
    const Word t60 = GATE(XOR_AND, t35, t33, t23);
    const Word t61 = GATE(XNOR3, t59, t37, t60);
    const Word t62 = GATE(XNOR, t61, t57, t57);
    const Word t63 = GATE(XOR3, t38, t43, t62);
    const Word t64 = GATE(XOR_AND, t45, t39, t4);
    const Word t65 = GATE(XOR3, t64, t53, t57);
    bits[0] = t48;
    bits[1] = t51;
    bits[2] = t56;
    bits[3] = t63;
    bits[4] = t62;
    bits[5] = t65;
    bits[6] = t61;
    bits[7] = t59;
}

// Undoes the affine map that ends the S-box (FIPS 197, section 5.3.2).
FN void inverse_affine(Word* bits) {
    Word result[8];
    UNROLL
    for (int i = 0; i < 8; i++) {
        const Word a = bits[(i + 2) & 7], b = bits[(i + 5) & 7], c = bits[(i + 7) & 7];
        result[i] = (0x05 >> i & 1) ? GATE(XNOR3, a, b, c) : GATE(XOR3, a, b, c);
    }
    UNROLL
    for (int i = 0; i < 8; i++) bits[i] = result[i];
}

// S = A o inversion, and inversion is its own inverse, so S^-1 = A^-1 o S o A^-1.
FN void inverse_sbox(Word* bits) {
    inverse_affine(bits);
    sbox(bits);
    inverse_affine(bits);
}
