// Copies new keys, values and times into the pages of a cache.
#include "place.cuh"

struct WriteCacheParams {
  Matrix<bf16> k, v, cached_k, cached_v;
  const int64_t* times;  // null if absent
  int64_t* cached_times;
  const int* rows;
  Extent extent;  // as wide as the wider of k and v
  int k_cols, v_cols, cache_rows;
};

KERNEL(kThreads) write_cache(const WriteCacheParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int to = p.rows[at.row];
  if (to < 0 || to >= p.cache_rows) return;
  int k_count = p.k_cols - at.col, v_count = p.v_cols - at.col;
  Vector k = Vector::load(p.k.row(at.row) + at.col, k_count), v = Vector::load(p.v.row(at.row) + at.col, v_count);
  k.store(p.cached_k.row(to) + at.col, k_count);
  v.store(p.cached_v.row(to) + at.col, v_count);
  if (p.times && at.col == 0) p.cached_times[to] = p.times[at.row];
}
