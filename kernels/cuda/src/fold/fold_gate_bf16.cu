// Path: hopper
// The gated norm and its product in bf16. The pair's blocks lie one above the other, and share the loads of B.
#include "fold_gate.cuh"

struct Bf16Gate {
  static constexpr bool kCodes = false, kSideBySide = false;
  static constexpr int kPanels = 1;
  using Memory = FoldMemory<12, 8, 2, kTerms>;
  using WeightRing = FoldRing<Memory, 0, 8, 2>;
  using RowRing = FoldRing<Memory, 8, 12>;

  const FoldParams& p;
  Memory& memory;
  int warp, terms = 0;
  WeightRing weights{memory};
  RowRing rows{memory};

  DEVICE void end() {}

  // Hands the next panel of the rows to use.
  template <class Use>
  DEVICE void load(Panel<>& panel, Use use) {
    int stage = rows.take();
    panel.load(memory.slots[stage]);
    use();
    rows.release<true>(stage);
  }

  template <class Work>
  DEVICE void step(Sums& sums, Panel<>& panel, Work meanwhile) {
    int stage = weights.take();
    panel.pin(), pin(sums);
    panel.multiply(sums, weights.operand(stage));
    meanwhile();
    wgmma_wait();
    panel.pin(), pin(sums);
    weights.release<false>(stage);
  }

  // Each step is made while the one before is multiplied.
  DEVICE void multiply(Epilogue<T>& epilogue, Sums& sums) {
    int writer = 0;
    auto writes_next = [&] {  // the tiles of a row take turns to write its panels
      writer = writer + T::kCols < p.product.cols ? writer + T::kCols : 0;
      return writer == epilogue.col;
    };
    Panel<> x, u;
    RunningSums moments;
    int first = 0;
    _Pragma("unroll 1") do {
      int stage = rows.take();
      x.load(memory.slots[stage]);
      step(sums, x, [&] {
        rows.release<true>(stage);
        if (first == 0) moments.start(p, x);
        moments.add(x);
        if (p.keeps_x && writes_next()) x.store(epilogue, p.normed, kX * p.width + first);
      });
    } while ((first += kPanelCols) < p.width);
    RowNorm norm = moments.norm(p);

    auto make_u = [&] { load(u, [&] { silu(u); }); };
    make_u();
    first = 0;
    _Pragma("unroll 1") do {
      bool writes = p.keeps_normed && writes_next();
      step(sums, u, [&] {
        if (writes) u.store(epilogue, p.normed, kU * p.width + first);
        load(x, [&] { x = gated(x, u, norm, memory, terms); });
        terms = (terms + kPanelCols) % kTerms;
      });
      step(sums, x, [&] {
        if (writes) x.store(epilogue, p.normed, kGated * p.width + first);
        if (first + kPanelCols < p.width) make_u();
      });
    } while ((first += kPanelCols) < p.width);
  }
};

FOLD_KERNEL(fold_gate_bf16, GateProduct<Bf16Gate>)
