// Balanced words: four digits from -128 to 127, as the tensor cores take them.
// Adding BALANCE to every word of a number, with carries, gives its digits plus 128 each.
// n words hold every number below 2^(32 n - 2) in magnitude.

#define BALANCE 0x80808080u

// Takes a balanced word off the bottom of a running sum.
FN u32 take_balanced(i64* sum) {
    *sum += BALANCE;
    const u32 word = (u32)*sum ^ BALANCE;
    *sum >>= 32;
    return word;
}
