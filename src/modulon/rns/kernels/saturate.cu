// Converts scores to single precision, with `limit` in place of anything larger in magnitude.

KERNEL(THREADS, 1)
void saturate(u64 count, GLOBAL const double* RESTRICT scores, double limit,
              GLOBAL float* RESTRICT target) {
    const u64 n = global_index();
    if (n >= count) return;
    target[n] = (float)(scores[n] > limit ? limit : scores[n] < -limit ? -limit : scores[n]);
}
