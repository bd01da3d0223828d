// Reading and padding a batch of messages, on CPUs and GPUs alike. A Layout holds the numbers of
// a Batch of backends/protocol.py.

#define WIDTH 12
#define RATE 8
#define DIGEST 4
#define CHUNK_BYTES 7

typedef struct {
    u64 count, length, row_stride, element_stride;
    u64 tag, domain, target_stride, keeps_states;
    u64 in_bytes, marker_limit, pads_with_one;
} Layout;

typedef struct {
    u64 start, length, tag, row;
} Span;

FN Span span_of(const Layout* layout, GLOBAL const Span* spans, u64 index) {
    if (spans) return spans[index];
    const Span span = {index * layout->row_stride, layout->length, layout->tag, index};
    return span;
}

FN u64 element_count(const Layout* layout, Span span) {
    return layout->in_bytes ? (span.length + CHUNK_BYTES - 1) / CHUNK_BYTES : span.length;
}

// Element `position` of a message of `count` elements, or the padding after it.
FN u64 element_at(const Layout* layout, GLOBAL const u8* data, Span span, u64 count, u64 position) {
    if (position >= count) return position == count ? layout->pads_with_one : 0;
    if (!layout->in_bytes) {
        return ((GLOBAL const u64*)data)[span.start + position * layout->element_stride];
    }
    const u64 first = position * CHUNK_BYTES, left = span.length - first;
    u64 value = left < CHUNK_BYTES || (left == CHUNK_BYTES && span.length <= layout->marker_limit);
    ROLLED
    for (int i = left < CHUNK_BYTES ? (int)left : CHUNK_BYTES; i > 0; i--) {
        value = value << 8 | data[span.start + first + i - 1];
    }
    return value;
}

// The block that begins at element `first`. A whole block of elements needs no tests.
FN void read_block(const Layout* layout, GLOBAL const u8* data, Span span, u64 count, u64 first,
                   u64* block) {
    if (!layout->in_bytes && first + RATE <= count) {
        GLOBAL const u64* words =
            (GLOBAL const u64*)data + span.start + first * layout->element_stride;
        UNROLL
        for (int i = 0; i < RATE; i++) block[i] = words[i * layout->element_stride];
    } else {
        UNROLL
        for (int i = 0; i < RATE; i++) block[i] = element_at(layout, data, span, count, first + i);
    }
}

// A quartet is four neighbouring elements of the state. A set of the three quartets has a bit for
// each. A permutation that ends with the inverse S-box computes only those that are `wanted`,
// which saves a tenth of RPO.
#define ALL_QUARTETS 7u
FN u32 quartet_of(int slot) { return 1u << slot / 4; }
