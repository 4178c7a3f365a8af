// One thread for each vector of a matrix. See vectorGrid in elementwise.go.
#pragma once

#include "common.cuh"

constexpr int kThreads = 256;

// The vector of a matrix that falls to this thread; `count` is 0 if there is none.
struct Place {
  int64_t row;
  int col, count;

  DEVICE explicit Place(const Extent& extent) {
    int64_t index = global_thread();
    uint32_t vectors = (uint32_t(extent.cols) + kVector - 1) / kVector;
    row = index >> 32 ? index / vectors : uint32_t(index) / vectors;  // the narrow division is far quicker
    col = int(index - row * vectors) * kVector;
    count = row < extent.live_rows() ? extent.cols - col : 0;
  }
  template <class T>
  DEVICE Vector load(Matrix<T> from) const {
    return Vector::load(from.row(row) + col, count);
  }
  template <class T>
  DEVICE void store(Matrix<T> to, const Vector& v) const {
    v.store(to.row(row) + col, count);
  }
};
