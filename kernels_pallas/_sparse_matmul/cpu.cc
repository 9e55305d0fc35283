// y = x @ W, for a 2:4 matrix in the layout of `packing.py`.
#include <utility>

#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {
namespace {

// Weights as they are stored: `Stored` is float, or the bits of a bfloat16.
template <class Stored>
struct Sparse {
  const Stored* values;
  const std::uint8_t* positions;
  Index eights, outputs;

  template <class Lanes>
  INLINE Vector value(Index j, Index t, Index n, Lanes lanes) const {
    const Stored* from = values + (j * eights + t) * outputs + n;
    if constexpr (sizeof(Stored) == 4) {
      return lanes.load(from);
    } else {
      Halves halves{};
      std::memcpy(&halves, from, 2 * lanes.count);
      return Vector(Bits(widen(halves)) << 16);
    }
  }

  template <class Lanes>
  INLINE Integers places(Index t, Index n, Lanes lanes) const {
    Bytes bytes{};
    std::memcpy(&bytes, positions + t * outputs + n, lanes.count);
    return widen(bytes);
  }
};

// With few rows, memory bounds the time. Outputs lie in the lanes, and each lane picks its input
// from a run of four. A piece streams through whole rows of the arrays, and has sums of its own.
template <class Stored>
void few_rows(const Call& call, const float* x, Index rows, Sparse<Stored> w, float* y) {
  constexpr Index kSums = 4096;  // That the level-1 cache keeps.
  const Index pitch = round_up(w.outputs, 16), size = rows * pitch, inputs = 8 * w.eights;
  const Index parts = std::min(w.eights, pieces_for(rows * w.eights * w.outputs, 1 << 12, 4));
  const Index strips = ceil_div(size, kSums * std::min<Index>(rows, 2));
  Scratch partial(parts * size);
  parallel(call, parts * strips, [&](Index piece) {
    const Range own = part_of(w.eights, parts, piece / strips);
    const Range strip = part_of(w.outputs, strips, piece % strips, 16);
    float* sums = partial + piece / strips * size;
    for (Index row = 0; row < rows; ++row) {
      std::fill_n(sums + row * pitch + strip.begin, round_up(strip.size(), kLanes), 0);
    }
    for (Index t = own.begin; t < own.end; ++t) {
      for_vectors(strip.begin, strip.end, [=](Index n, auto lanes) {
        const Integers places = w.places(t, n, lanes);
        Vector values[4];
        Integers which[4];
        UNROLL for (int j = 0; j < 4; ++j) {
          values[j] = w.value(j, t, n, lanes), which[j] = places >> 2 * j;
        }
        for (Index row = 0; row < rows; ++row) {
          const float* eight = x + row * inputs + 8 * t;
          Vector sum = load(sums + row * pitch + n);
          UNROLL for (int j = 0; j < 4; ++j) {
            sum = fma(pick(eight + j / 2 * 4, which[j]), values[j], sum);
          }
          store(sums + row * pitch + n, sum);
        }
      });
    }
  });
  for (Index row = 0; row < rows; ++row) {
    for_vectors(0, w.outputs, [&](Index n, auto lanes) {
      Vector total{};
      for (Index part = 0; part < parts; ++part)
        total += load(partial + part * size + row * pitch + n);
      lanes.store(y + row * w.outputs + n, total);
    });
  }
}

// With many rows, those lie in the lanes. Each kept weight is broadcast against the line of the
// transposed `x` that its position names, so there are half as many multiplications.
constexpr Index kHeight = 64;             // Rows in a panel.
constexpr Index kEights = 10;             // Of inputs in a block, whose lines fill most of level 1.
constexpr Index kStrip = 192, kBand = 5;  // Outputs and panels in a piece.

// A weight and the byte offset of its line, for each of `kLanes` outputs.
struct Term {
  float values[kLanes];
  std::int32_t offsets[kLanes];
};

// sums[output][row] += sum over terms of value * line[row], for `kLanes` outputs.
template <int Vectors>
void add_terms(const Term* terms, Index count, const float* lines, float* sums) {
  constexpr int kOutputs = Vectors > 6 ? 1 : Vectors > 2 ? 2 : 4;  // For enough sums in flight.
  for (Index n = 0; n < kLanes; n += kOutputs, sums += kOutputs * kHeight) {
    Vector held[kOutputs][Vectors];
    UNROLL for (int i = 0; i < kOutputs * Vectors; ++i) {
      held[i / Vectors][i % Vectors] = load(sums + i / Vectors * kHeight + i % Vectors * kLanes);
    }
    for (const Term* four = terms; four < terms + count; four += 4) {
      UNROLL for (int k = 0; k < 4 * kOutputs; ++k) {
        const Term& term = four[k / kOutputs];
        const int i = k % kOutputs;
        const Vector value = splat(term.values[n + i]);
        const float* line = opaque(reinterpret_cast<const float*>(
            reinterpret_cast<const char*>(lines) + term.offsets[n + i]));
        UNROLL for (int v = 0; v < Vectors; ++v) {
          held[i][v] = fma(value, load(line + v * kLanes), held[i][v]);
        }
      }
    }
    UNROLL for (int i = 0; i < kOutputs * Vectors; ++i) {
      store(sums + i / Vectors * kHeight + i % Vectors * kLanes, held[i / Vectors][i % Vectors]);
    }
  }
}

template <int... Less>
void add_rows(std::integer_sequence<int, Less...>, Index rows, const Term* terms, Index count,
              const float* lines, float* sums) {
  static constexpr decltype(&add_terms<1>) kByVectors[] = {add_terms<Less + 1>...};
  kByVectors[ceil_div(rows, kLanes) - 1](terms, count, lines, sums);
}

template <class Stored>
void many_rows(const Call& call, const float* x, Index rows, Sparse<Stored> w, float* y) {
  const Index inputs = 8 * w.eights, panels = ceil_div(rows, kHeight);
  const auto rows_of = [=](Index panel) { return part_of(rows, panels, panel, kLanes); };
  Scratch lines(panels * inputs * kHeight);
  parallel(call, panels, [&](Index panel) {
    const Range own = rows_of(panel);
    float* to = lines + panel * inputs * kHeight;
    if (own.size() % kLanes) std::fill_n(to, inputs * kHeight, 0);
    copy_transposed(x + own.begin * inputs, inputs, own.size(), inputs, to, kHeight);
  });
  const Index bands = std::max(ceil_div(panels, kBand), pieces_for(panels, 1, 128 / w.outputs));
  const Index strips = round_up(ceil_div(w.outputs, kStrip), pieces_for(w.outputs, 48, 4));
  parallel(call, bands * strips, [&](Index piece) {
    const Range band = part_of(panels, bands, piece / strips);
    const Range strip = part_of(w.outputs, strips, piece % strips, 16);
    Scratch sums(band.size() * kStrip * kHeight);
    Scratch<Term> terms(kStrip / kLanes * 4 * kEights);
    std::fill_n(&sums[0], band.size() * kStrip * kHeight, 0);
    for (Index first = 0; first < w.eights; first += kEights) {
      const Index eights = std::min(kEights, w.eights - first);
      for (Index t = 0; t < eights; ++t) {
        for_vectors(strip.begin, strip.end, [&](Index n, auto lanes) {
          const Integers places = w.places(first + t, n, lanes);
          Term* four = terms + ((n - strip.begin) / kLanes * kEights + t) * 4;
          UNROLL for (int j = 0; j < 4; ++j) {
            const Integers offsets =
                ((places >> 2 * j & 3) + int(8 * t + j / 2 * 4)) * int(4 * kHeight);
            store(four[j].values, w.value(j, first + t, n, lanes));
            std::memcpy(four[j].offsets, &offsets, sizeof offsets);
            prefetch(reinterpret_cast<const float*>(w.values),
                     ((j * w.eights + first + t + kEights) * w.outputs + n) * sizeof(Stored) / 4);
          }
        });
      }
      for (Index panel = band.begin; panel < band.end; ++panel) {
        for (Index n = 0; n < strip.size(); n += kLanes) {
          add_rows(std::make_integer_sequence<int, kHeight / kLanes>(), rows_of(panel).size(),
                   terms + n / kLanes * kEights * 4, 4 * eights,
                   lines + (panel * inputs + 8 * first) * kHeight,
                   sums + ((panel - band.begin) * kStrip + n) * kHeight);
        }
      }
    }
    for (Index panel = band.begin; panel < band.end; ++panel) {
      const Range own = rows_of(panel);
      copy_transposed(sums + (panel - band.begin) * kStrip * kHeight, kHeight, strip.size(),
                      own.size(), y + own.begin * w.outputs + strip.begin, w.outputs);
    }
  });
}

template <class Stored>
void product(const Call& call) {
  constexpr Index kFewRows = 3 * kLanes / 4;
  const Array &x = call.inputs[0], &values = call.inputs[1];
  const Sparse<Stored> w{static_cast<const Stored*>(values.data),
                         static_cast<const std::uint8_t*>(call.inputs[2].data), values[1],
                         values[2]};
  (x[0] <= kFewRows ? few_rows<Stored> : many_rows<Stored>)(call, x.floats(), x[0], w,
                                                            call.outputs[0].floats());
}

}  // namespace

// x, values, positions -> y
void sparse_matmul(const Call& call) {
  call.inputs[1].item_bytes == 4 ? product<float>(call) : product<std::uint16_t>(call);
}

}  // namespace paddlejax::ISA
