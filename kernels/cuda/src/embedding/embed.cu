// Out = dropout(scale × items + positions), and the scatter of its gradient.
#include "keyed.cuh"
#include "place.cuh"

struct Lookup {
  Matrix<bf16> table;
  Matrix<float> gradient;
  const int* ids;  // null if absent
  int64_t rows;

  // The table's row for a token, or −1.
  DEVICE int find(int64_t token) const {
    int id = ids ? ids[token] : -1;
    return id < rows ? id : -1;
  }
};

struct EmbedParams {
  Lookup items, positions;
  Matrix<bf16> tokens;  // the output, or its gradient
  Dropout dropout;
  Extent extent;
  float scale;
};

KERNEL(kThreads) embed_forward(const EmbedParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int item = p.items.find(at.row), position = p.positions.find(at.row);
  uint32_t random = p.dropout.row(at.row);
  uint4 item_bits = Vector::fetch(p.items.table.row(item) + at.col, item >= 0);
  uint4 position_bits = Vector::fetch(p.positions.table.row(position) + at.col, position >= 0);
  Vector out = Vector::widen(item_bits, kVector), added = Vector::widen(position_bits, kVector);
  UNROLL for (int i = 0; i < kVector; i++) out[i] = fmaf(out[i], p.scale, added[i]);
  p.dropout.apply(out, random, at.col);
  at.store(p.tokens, out);
}

KERNEL(kThreads) embed_backward(const EmbedParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int item = p.items.find(at.row), position = p.positions.find(at.row);
  uint32_t random = p.dropout.row(at.row);
  Vector gradient = at.load(p.tokens);
  p.dropout.apply(gradient, random, at.col);
  if (position >= 0) gradient.atomic_add_to(p.positions.gradient.row(position) + at.col, at.count);
  UNROLL for (float& value : gradient.values) value *= p.scale;
  if (item >= 0) gradient.atomic_add_to(p.items.gradient.row(item) + at.col, at.count);
}
