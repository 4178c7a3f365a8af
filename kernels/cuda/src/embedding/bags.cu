// Out = own row + the weighted rows of an item's features, and the gradients of that.
//
// Many items add to one feature's gradient, in an order that depends on timing. In deterministic mode the terms
// are summed as integers, in units that follow from the feature's largest term, and give the same bits in any order.
#include "fixed_point.cuh"
#include "keyed.cuh"
#include "place.cuh"

constexpr int kInFlight = 4;  // rows of the table that a thread loads at once

struct BagsParams {
  Matrix<bf16> own, table, out;
  Matrix<float> d_out, d_own, d_table;
  const int *items, *offsets, *features;  // without items, a row is its own item
  const float* weights;
  const int64_t* key;  // null if nothing is dropped
  // For the exact kernels. Magnitudes are kept as bits, which order as they do, with NaN on top.
  uint32_t* magnitudes;
  Matrix<unsigned long long> sums;
  Extent extent;
  int bags, listed, table_rows;
  uint32_t own_threshold, feature_threshold;
};

// The stretch of the list that a row's item has, with its random numbers.
struct Bag {
  int first = 0, length = 0;
  uint32_t random = 0;

  DEVICE Bag(const BagsParams& p, int row) {
    int item = p.items ? p.items[row] : row;
    if (uint32_t(item) >= p.bags) return;
    int start = p.offsets[item], end = p.offsets[item + 1];
    if (start >= 0 && start < end && end <= p.listed) first = start, length = end - start;
    if (p.key) random = Random{p.key, uint32_t(item)}.row(0);
  }

  DEVICE bool keeps_own(const BagsParams& p) const { return length == 0 || draw(random, 0) >= p.own_threshold; }

  // The table's row for a place in the bag, or −1 if that adds nothing.
  DEVICE int feature(const BagsParams& p, int place) const {
    if (place >= length || place > 0 && draw(random, place) < p.feature_threshold) return -1;
    int row = p.features[first + place];
    return uint32_t(row) < p.table_rows ? row : -1;
  }

  // Calls visit(row of the table, weight) for each feature that is kept.
  template <class Visit>
  DEVICE void for_features(const BagsParams& p, Visit visit) const {
    for (int place = 0; place < length; place++) {
      if (int row = feature(p, place); row >= 0) visit(row, p.weights[first + place]);
    }
  }
};

KERNEL(kThreads) bags_forward(const BagsParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  Bag bag(p, at.row);
  Vector sum = Vector::widen(Vector::fetch(p.own.row(at.row) + at.col, bag.keeps_own(p)), kVector);
  for (int next = 0; next < bag.length; next += kInFlight) {
    float weights[kInFlight];
    uint4 rows[kInFlight];
    UNROLL for (int n = 0; n < kInFlight; n++) {
      int row = bag.feature(p, next + n);
      weights[n] = row >= 0 ? p.weights[bag.first + next + n] : 0;
      rows[n] = Vector::fetch(p.table.row(row) + at.col, row >= 0);
    }
    UNROLL for (int n = 0; n < kInFlight; n++) {
      Vector values = Vector::widen(rows[n], kVector);
      UNROLL for (int i = 0; i < kVector; i++) sum[i] = fmaf(weights[n], values[i], sum[i]);
    }
  }
  at.store(p.out, sum);
}

// Adds this thread's part of a row's gradient to the row's own, and calls visit(place, row of the table, term) for each feature.
template <bool AddsOwn, class Visit>
DEVICE void visit_terms(const BagsParams& p, Visit visit) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  Bag bag(p, at.row);
  Vector gradient = at.load(p.d_out);
  if (AddsOwn && bag.keeps_own(p)) {
    Vector total = at.load(p.d_own);
    UNROLL for (int i = 0; i < kVector; i++) total[i] += gradient[i];
    at.store(p.d_own, total);
  }
  bag.for_features(p, [&](int row, float weight) {
    Vector term;
    UNROLL for (int i = 0; i < kVector; i++) term[i] = weight * gradient[i];
    visit(at, row, term);
  });
}

KERNEL(kThreads) bags_backward(const BagsParams p) {
  visit_terms<true>(p, [&](const Place& at, int row, const Vector& term) { term.atomic_add_to(p.d_table.row(row) + at.col, at.count); });
}

KERNEL(kThreads) bags_measure(const BagsParams p) {
  visit_terms<false>(p, [&](const Place&, int row, const Vector& term) {
    uint32_t largest = 0;
    UNROLL for (float value : term.values) largest = max(largest, magnitude(value));
    if (largest > __ldcg(p.magnitudes + row)) atomicMax(p.magnitudes + row, largest);
  });
}

KERNEL(kThreads) bags_sum_exactly(const BagsParams p) {
  visit_terms<true>(p, [&](const Place& at, int row, const Vector& term) {
    FixedPoint fixed(p.magnitudes[row]);
    UNROLL for (int i = 0; i < kVector; i++) {
      if (i < at.count) atomicAdd(p.sums.row(row) + at.col + i, int64_t(__float2int_rn(term[i] * fixed.scale)));
    }
  });
}

KERNEL(kThreads) bags_add_sums(const BagsParams p) {
  await_previous_kernel();
  Place at(Extent{nullptr, p.table_rows, p.extent.cols});
  if (at.count <= 0 || p.magnitudes[at.row] == 0) return;
  FixedPoint fixed(p.magnitudes[at.row]);
  Vector total = at.load(p.d_table);
  UNROLL for (int i = 0; i < kVector; i++) {
    if (i < at.count) total[i] += float(int64_t(p.sums.row(at.row)[at.col + i])) * fixed.unit;
  }
  at.store(p.d_table, total);
}
