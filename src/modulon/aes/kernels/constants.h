// The numbers that Python, the CPU kernels and the GPU kernels of AES must agree on. Python reads
// them from this file, so each is a plain decimal number.

#define MAX_ROUNDS 14
#define ROUND_KEYS_BYTES 244  // MAX_ROUNDS + 1 keys, and the count of rounds
#define SCHEDULE_BYTES 1000   // the round keys of both directions, then 32 powers of GHASH's H

// In this order the serial table kernel takes 46 registers on sm_90, and with ECB first 48.
enum Mode { MODE_CBC, MODE_CFB, MODE_OFB, MODE_ECB, MODE_CTR, MODE_XTS };

enum GcmAction { GCM_ENCRYPT, GCM_DECRYPT, GCM_HASH };

// The rest is for GPUs.

// Consecutive threads that share a tile. Only the tables need it to be the width of the hardware.
#define WARP 32
// The blocks that one thread holds when it is bitsliced.
#define SLICED_BLOCKS 8
// The XTS kernel is given the tweak of one block in this many, and works out the rest.
#define TWEAK_SPACING 256
// The rows of a tensor-core tile, each of which is one lane of a GHASH fold.
#define TILE_ROWS 16

// The parts of shared memory, in 32-bit words.
#define TABLE_WORDS 8192        // one AES table: WARP copies of 256 entries
#define KEY_MASK_WORDS 448      // 32 for each of MAX_ROUNDS bitsliced round keys
#define NEXT_TILE_WORDS 4       // a counter, padded so that blocks after it are aligned
#define CTR_CACHE_WORDS 4096    // a block for each value of 4 counter bytes
#define HASH_TABLE_WORDS 16384  // a block for each value of a block's 16 bytes
#define HASH_MATRIX_WORDS 2048  // 512 x 128 bits, which ghash_tensor.cu holds in two layouts
