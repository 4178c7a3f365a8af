// Path: hopper
// The gated norm and its product in FP8. Making a step's codes takes longer than multiplying them, so the pair's blocks lie side
// by side. Each makes every second step, and each thread sends its codes to its twin in the other block.
#include "fold_codes.cuh"
#include "fold_gate.cuh"

// What a warp receives from its twin.
struct Letter {
  uint4 quads[4][32];
  uint32_t largest[8];  // of each four lanes
};

struct Fp8Gate {
  static constexpr bool kCodes = true, kSideBySide = true;
  static constexpr int kPanels = 2, kDepth = kPanels * kPanelCols;

  struct Memory : FoldMemory<10, 0, 2, kTerms> {
    Letter letters[kFoldWarps][2];
  };
  using WeightRing = FoldRing<Memory, 0, 6, 2>;
  using RowRing = FoldRing<Memory, 6, 10, 2>;

  const FoldParams& p;
  Memory& memory;
  int warp, terms = 0;
  uint32_t letters = 0;  // received so far
  WeightRing weights{memory};
  RowRing rows{memory};
  Turns turns{warp};  // each of two steps

  DEVICE void end() { turns.end(); }

  // Twins take turns to send and receive, so a letter has been read before the second after it is sent.
  DEVICE void send(const uint32_t (&quads)[4][4], uint32_t largest) const {
    Letter& letter = memory.letters[warp][letters % 2];
    int lane = threadIdx.x % 32, twin = cluster_rank() ^ 1;
    uint32_t to = address_in_block(&letter, twin), done = address_in_block(&memory.landed[warp][letters % 2], twin);
    UNROLL for (int k = 0; k < 4; k++) {
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to + (32 * k + lane) * 16),
                   "r"(quads[k][0]), "r"(quads[k][1]), "r"(quads[k][2]), "r"(quads[k][3]), "r"(done)
                   : "memory");
    }
    if (lane % 4 == 0) store_word_in_block(to + offsetof(Letter, largest) + lane, largest, done);
  }

  DEVICE const Letter& receive() {
    Barrier& landed = memory.landed[warp][letters % 2];
    if (elect_one()) landed.arrive_expecting(sizeof(Letter));
    __syncwarp();
    landed.wait(letters / 2 % 2);
    return memory.letters[warp][letters++ % 2];
  }

  static DEVICE void read(uint32_t (&quads)[4][4], const Letter& letter) {
    UNROLL for (int k = 0; k < 4; k++) *reinterpret_cast<uint4*>(quads[k]) = letter.quads[k][threadIdx.x % 32];
    pin_words(quads);
  }

  // Adds the twin's sums, which are of distances from another centre.
  DEVICE RowNorm join(RunningSums own) {
    uint32_t words[4][4] = {};
    UNROLL for (int half = 0; half < 2; half++) {
      words[half][0] = __float_as_uint(own.centre[half]), words[half][1] = __float_as_uint(own.sum[half]), words[half][2] = __float_as_uint(own.squares[half]);
    }
    send(words, 0);
    read(words, receive());
    UNROLL for (int half = 0; half < 2; half++) {
      float apart = __uint_as_float(words[half][0]) - own.centre[half], sum = __uint_as_float(words[half][1]), moved = fmaf(apart, p.width / 8, sum);
      own.sum[half] += moved, own.squares[half] += fmaf(apart, sum + moved, __uint_as_float(words[half][2]));
    }
    return own.norm(p);
  }

  DEVICE void multiply(Epilogue<T>& epilogue, Sums& sums) {
    Panel<true> made[kPanels];
    Codes codes;
    Units units;
    int running = -1;
    auto finish_step = [&] {
      wgmma_wait();
      pin(sums), pin_words(codes.quads);
      if (running >= 0) weights.release<false>(running);
    };
    auto step = [&](int depth, uint32_t largest, bool own, auto set_codes) {
      codes.set_scales(largest);
      Units::Factors factors = units.change(codes, p.product, epilogue.col, uint32_t(depth) / kDepth);
      pin(factors.of);
      finish_step();
      set_codes();
      rescale(sums, factors);
      running = weights.take();
      if (own) turns.await();
      codes.multiply(sums, weights.operand(running), true);
      if (!own) turns.pass();
    };
    auto both_steps = [&](Part part, int first) {
      uint32_t largest = Codes::largest(made);
      step(part * p.width + first, largest, true, [&] { codes.encode(made), send(codes.quads, largest); });
      const Letter& letter = receive();
      step(part * p.width + (first ^ kDepth), letter.largest[threadIdx.x % 32 / 4], false, [&] { read(codes.quads, letter); });
    };
    auto load = [&](auto use) {
      int stage = rows.take();
      UNROLL for (int i = 0; i < kPanels; i++) use(i, memory.slots[stage + i]);
      rows.release<true>(stage);
    };

    RunningSums moments;
    int first = cluster_rank() * kDepth;
    _Pragma("unroll 1") do {
      load([&](int i, const uint8_t* panel) {
        made[i].load(panel);
        if (i == 0 && first < 2 * kDepth) moments.start(p, made[0]);
        moments.add(made[i]);
      });
      both_steps(kX, first);
    } while ((first += 2 * kDepth) < p.width);
    RowNorm norm = join(moments);

    first = cluster_rank() * kDepth;
    _Pragma("unroll 1") do {
      load([&](int i, const uint8_t* panel) { made[i].load(panel), silu(made[i]); });
      both_steps(kU, first);
      load([&](int i, const uint8_t* panel) {
        Panel<true> x;
        x.load(panel);
        made[i] = gated(x, made[i], norm, memory, terms + i * kPanelCols);
      });
      terms = (terms + kDepth) % kTerms;
      both_steps(kGated, first);
    } while ((first += 2 * kDepth) < p.width);
    finish_step();
    rescale(sums, units.latest);
  }
};

FOLD_KERNEL(fold_gate_fp8, GateProduct<Fp8Gate>)
