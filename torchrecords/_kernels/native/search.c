/* Binary search for many values in no order, where NumPy's waits for one load after another. */
#include "kernels.h"

#define AT_ONCE 16

void search_sorted(const int64_t *edges, size_t size, const int64_t *values, size_t count,
                   int64_t *out) {
    for (size_t first = 0; first < count; first += AT_ONCE) {
        size_t some = count - first < AT_ONCE ? count - first : AT_ONCE, at[AT_ONCE] = {0};
        const int64_t *wanted = values + first;
        for (size_t left = size; left > 1; left -= left / 2)
            for (size_t i = 0; i < some; i++)
                at[i] += (edges[at[i] + left / 2] <= wanted[i]) * (left / 2);
        for (size_t i = 0; i < some; i++)
            out[first + i] = size && edges[at[i]] <= wanted[i] ? (int64_t)at[i] : -1;
    }
}
