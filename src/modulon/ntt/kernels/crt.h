// The constants of Chinese remaindering that crt.py prepares, for CPUs and GPUs alike.

#define MAX_DIGITS 5

typedef struct {
    u64 fractions[MAX_DIGITS][2];
    u64 n_digits, modulus;
} Weights;

typedef struct {
    Weights weights;
    Modulus primes[MAX_DIGITS];
    u32 inverses[MAX_DIGITS][MAX_DIGITS];
} Crt;
