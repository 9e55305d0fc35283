// A 3 x 3 convolution at stride 1, as one matrix product over channels for each place in a tile.
//
// The transforms mix a tile's pixels, so an infinity would spread further than in the direct sum.
// A result that is not finite is therefore given up, and made again directly.
#include <atomic>

#include "_convolution/sweep.h"
#include "_convolution/toom_cook.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kFewTiles = 64, kChunk = 32;

// Arrays whose strides are multiples of a page would compete for the same sets of the cache.
constexpr Index staggered(Index floats) { return round_up(floats, 32) + 16; }

template <int M>
struct Tiles {
  static constexpr int N = M + 2, kPlaces = N * N;
  const Sweep& sweep;
  const Point least = sweep.least(), grid{ceil_div(sweep.count.y, M), ceil_div(sweep.count.x, M)};
  const Index count = sweep.batch * grid.y * grid.x;
  const std::vector<float> zeros =
      std::vector<float>(std::max(sweep.channels, sweep.result_channels));

  // Where each of a tile's outputs goes, or null beyond the image.
  void results(Index tile, float* (&to)[M][M]) const {
    const Index n = tile / (grid.y * grid.x), y = tile / grid.x % grid.y * M, x = tile % grid.x * M;
    UNROLL for (int i = 0; i < M; ++i) {
      UNROLL for (int j = 0; j < M; ++j) {
        const bool is_inside = y + i < sweep.count.y && x + j < sweep.count.x;
        to[i][j] = is_inside ? sweep.result_at(n, y + i, x + j) : nullptr;
      }
    }
  }

  // to[place * plane + channel]
  void transform_input(Index tile, float* to, Index plane) const {
    const Index n = tile / (grid.y * grid.x);
    const Index y = tile / grid.x % grid.y * M + least.y, x = tile % grid.x * M + least.x;
    const Index first = (n * sweep.image.y + y) * sweep.image.x + x;
    const float* from[N][N];
    UNROLL for (int i = 0; i < N; ++i) {
      UNROLL for (int j = 0; j < N; ++j) {
        const bool is_inside = std::uint64_t(y + i) < std::uint64_t(sweep.image.y) &&
                               std::uint64_t(x + j) < std::uint64_t(sweep.image.x);
        from[i][j] = is_inside ? sweep.source + (first + i * sweep.image.x + j) * sweep.channels
                               : zeros.data();
      }
    }
    const Index below = M * sweep.image.x * sweep.channels;  // Each tile fetches the one below it.
    for_vectors(0, sweep.channels, [&](Index c, auto lanes) LAMBDA {
      transform<kOfInput<M>>(
          [&](int i, int j) LAMBDA {
            if (i >= 2 && j >= 1 && j <= M) prefetch(from[i][j] + c, below);
            return lanes.load(from[i][j] + c);
          },
          [&](int i, int j, Vector v) LAMBDA { store(to + (i * N + j) * plane + c, v); });
    });
  }

  // In vector operations, with the weight's transform and the memory that it takes.
  double cost(bool is_forward) const {
    const double inputs = ceil_div(sweep.channels, kLanes),
                 outputs = ceil_div(sweep.result_channels, kLanes);
    const double products = double(kPlaces) * sweep.channels * outputs;
    return count * (products + (inputs + outputs) * kPlaces * (M == 4 ? 16 : 12)) +
           (count <= kFewTiles && is_forward ? 10 : 24) * products;
  }
};

// Where `pack` would put row `k` of the vector at column `n`.
Index packed_at(Index depth, Index columns, Index k, Index n) {
  const Index first = n / kPanel * kPanel;
  return first * depth + k * std::min(kPanel, round_up(columns - first, kLanes)) + n - first;
}

// Transforms the weights from these channels to one panel's columns, into `to[place * plane]`.
template <int M>
void transform_weight(const Sweep& sweep, Columns weight, Range channels, Range columns, float* to,
                      Index plane) {
  const bool is_flipped = sweep.taps[0].y > sweep.taps[8].y;
  const Index width = round_up(columns.size(), kLanes), tap = is_flipped ? -width : width;
  Scratch panel(9 * channels.size() * width);
  pack({weight.data, weight.offsets + 9 * channels.begin, weight.stride}, 9 * channels.size(),
       columns, panel);
  for (Index c = 0; c < channels.size(); ++c) {
    for (Index n = 0; n < width; n += kLanes) {
      const float* w = panel + (9 * c + 8 * is_flipped) * width + n;
      float* u = to + c * width + n;
      transform<kOfWeight<M>>([&](int i, int j) LAMBDA { return load(w + (3 * i + j) * tap); },
                              [&](int i, int j, Vector v)
                                  LAMBDA { store(u + (i * (M + 2) + j) * plane, v); });
    }
  }
}

// The transformed inputs of some tiles, as `[place][tile][channel]`, and their way to the result.
template <int M>
class Block {
 public:
  static constexpr int N = M + 2, kPlaces = N * N;

  Block(const Tiles<M>& tiles, Index most)
      : tiles_(tiles),
        pitch_(round_up(tiles.sweep.channels, kLanes) + (tiles.sweep.channels % 256 ? 0 : 16)),
        in_plane_(staggered(most * pitch_)),
        out_plane_(staggered(
            most * std::min(kWidestStrip, round_up(tiles.sweep.result_channels, kLanes)))),
        inputs_(kPlaces * in_plane_),
        offsets_(tiles.sweep.channels) {
    for (Index c = 0; c < tiles.sweep.channels; ++c) offsets_[c] = c;
  }

  Index products_size() const { return kPlaces * out_plane_; }

  void set(Index slot, Index tile) const {
    tiles_.transform_input(tile, inputs_ + slot * pitch_, in_plane_);
  }

  // Adds these channels' terms to the products of one panel. The first channel starts them.
  void multiply(Index count, Range channels, const float* weights, Index plane, Index width,
                float* products) const {
    const Index padded = round_up(width, kLanes);
    for (Index place = 0; place < kPlaces; ++place) {
      const float* rows[kFewTiles];
      float* results[kFewTiles];
      for (Index t = 0; t < count; ++t) {
        rows[t] = inputs_ + place * in_plane_ + t * pitch_;
        results[t] = products + place * out_plane_ + t * padded;
      }
      multiply_packed({rows, results, count, offsets_ + channels.begin}, channels.size(),
                      weights + place * plane, {0, padded}, channels.begin > 0);
    }
  }

  // Writes these tiles' results from their products, and says whether all are finite.
  bool finish(Range own, Range columns, const float* products, const Epilogue& epilogue,
              Index part) const {
    float* done[kRowBlock + M * M];
    Index waiting = 0;
    const Index below = M * tiles_.sweep.stride.y;
    Vector check{};
    for (Index t = 0; t < own.size(); ++t) {
      float* to[M][M];
      tiles_.results(own.begin + t, to);
      float* rows[M * M];
      UNROLL for (int m = 0; m < M * M; ++m) rows[m] =
          to[m / M][m % M] ? to[m / M][m % M] : to[0][0];
      for (Index c = columns.begin, plane = out_plane_; c < columns.end; c += kLanes) {
        const float* from = products + t * round_up(columns.size(), kLanes) + c - columns.begin;
        Tile<M * M, 1> y{{}, rows, c, std::min(kLanes, columns.end - c)};
        Vector total{};
        transform<kToOutput<M>>([&](int i, int j)
                                    LAMBDA { return load(from + (i * N + j) * plane); },
                                [&](int i, int j, Vector v) LAMBDA {
                                  total += y.sums[i * M + j][0] = v;
                                  prefetch(rows[i * M + j] + c, below);
                                });
        check += total * 0;
        epilogue.finish().apply(y);
        y.store();
      }
      for (auto& line : to) {
        for (float* result : line) done[waiting] = result, waiting += result != nullptr;
      }
      if (waiting >= kRowBlock || t == own.size() - 1) {
        epilogue.done(part, done, waiting, columns);
        waiting = 0;
      }
    }
    return !any(check != 0);
  }

 private:
  const Tiles<M>& tiles_;
  const Index pitch_, in_plane_, out_plane_;
  const Scratch<float> inputs_;
  const Scratch<Index> offsets_;
};

// With few tiles, all are transformed first. The weight then is, in chunks that stay in the cache.
template <int M>
bool by_panels(const Call& call, const Tiles<M>& tiles, Columns weight, const Epilogue& epilogue) {
  const Index channels = tiles.sweep.channels, outputs = tiles.sweep.result_channels;
  const Index panels = ceil_div(outputs, kPanel), plane = staggered(kChunk * kPanel);
  const Block<M> block(tiles, tiles.count);
  const Index pieces = pieces_for(tiles.count * channels, 1 << 10, 4);
  parallel(call, pieces, [&](Index piece) {
    const Range own = part_of(tiles.count, pieces, piece);
    for (Index t = own.begin; t < own.end; ++t) block.set(t, t);
  });
  std::atomic<bool> is_finite{true};
  epilogue.start(1);
  parallel(call, panels, [&](Index panel) {
    const Range columns{panel * kPanel, std::min((panel + 1) * kPanel, outputs)};
    Scratch weights(block.kPlaces * plane), products(block.products_size());
    for (Index c = 0; c < channels; c += kChunk) {
      const Range chunk{c, std::min(c + kChunk, channels)};
      transform_weight<M>(tiles.sweep, weight, chunk, columns, weights, plane);
      block.multiply(tiles.count, chunk, weights, plane, columns.size(), products);
    }
    if (!block.finish({0, tiles.count}, columns, products, epilogue, 0)) is_finite = false;
  });
  return is_finite;
}

// With many, the weight is transformed first. The tiles then are, in blocks that stay in the cache.
template <int M>
bool by_tiles(const Call& call, const Tiles<M>& tiles, Columns weight, const Epilogue& epilogue) {
  const Index channels = tiles.sweep.channels, outputs = tiles.sweep.result_channels;
  const Index plane = staggered(packed_size(channels, outputs));
  Scratch weights(tiles.kPlaces * plane);
  const Index chunks = ceil_div(channels, kChunk), jobs = chunks * ceil_div(outputs, kPanel);
  const Index pieces = pieces_for(jobs, 2, 16);
  parallel(call, pieces, [&](Index piece) {
    const Range own = part_of(jobs, pieces, piece);
    for (Index job = own.begin; job < own.end; ++job) {
      const Index c = job % chunks * kChunk, n = job / chunks * kPanel;
      transform_weight<M>(tiles.sweep, weight, {c, std::min(c + kChunk, channels)},
                          {n, std::min(n + kPanel, outputs)},
                          weights + packed_at(channels, outputs, c, n), plane);
    }
  });

  // A weight that outgrows the cache is read once for each block, so its blocks are larger.
  // With a single vector of channels, a small block stays in the first level.
  const bool is_narrow = std::max(channels, outputs) <= kLanes;
  const Index most = is_narrow ? 8 : tiles.kPlaces * plane > (1 << 18) ? 2 * kRowBlock : kRowBlock;
  const Index height = tile_height(next_strip(0, outputs).size());
  const Index bands = pieces_for(tiles.count, most * 2 / 3, 32);
  std::atomic<bool> is_finite{true};
  epilogue.start(bands);
  parallel(call, bands, [&](Index piece) {
    const Range band = part_of(tiles.count, bands, piece, height == 4 ? 4 : 2);
    const Block<M> block(tiles, most);
    Scratch products(block.products_size());
    for (Index b = 0, blocks = ceil_div(band.size(), most); b < blocks; ++b) {
      const Range part = part_of(band.size(), blocks, b, height);
      const Range own{band.begin + part.begin, band.begin + part.end};
      for (Index t = 0; t < own.size(); ++t) block.set(t, own.begin + t);
      for (Range columns{}; columns.end < outputs;) {
        columns = next_strip(columns.end, outputs);
        block.multiply(own.size(), {0, channels}, weights + columns.begin * channels, plane,
                       columns.size(), products);
        if (!block.finish(own, columns, products, epilogue, piece)) is_finite = false;
      }
    }
  });
  return is_finite;
}

// d_w = G' [sum over tiles of (B' x B) * (A d_y A')] G. Threads share out the places, not the sum.
template <int M>
bool weight_gradient(const Call& call, const Tiles<M>& tiles, float* d_weight) {
  constexpr int N = M + 2, kPlaces = N * N;
  const Sweep& sweep = tiles.sweep;
  const Index channels = sweep.channels, outputs = sweep.result_channels;
  const Index pitch = round_up(channels, kLanes) + (channels % 64 ? 0 : 16);
  const Index padded = round_up(outputs, kLanes), sum_plane = staggered(channels * padded);
  // A small sum is cheap to keep for each band, whose tiles then never leave one core's cache.
  const Index bands = kPlaces * sum_plane < (160 << 10) ? pieces_for(tiles.count, 32, 8) : 1;
  const Index chunk = bands > 1 ? 48 : 256;
  Scratch sums(bands * kPlaces * sum_plane);
  const Call alone{{}, {}, nullptr, 1, nullptr};
  parallel(call, bands, [&](Index b) {
    const Call& team = bands > 1 ? alone : call;
    const Range band = part_of(tiles.count, bands, b);
    const Index chunks = ceil_div(band.size(), chunk), most = ceil_div(band.size(), chunks);
    const Index in_plane = staggered(most * pitch), out_plane = staggered(most * padded);
    Scratch inputs(kPlaces * in_plane), cotangents(kPlaces * out_plane);
    Scratch<Index> offsets(most);
    for (Index t = 0; t < most; ++t) offsets[t] = t * pitch;
    for (Index turn = 0; turn < chunks; ++turn) {
      const Range own = part_of(band.size(), chunks, turn);
      const Index first = band.begin + own.begin, count = own.size();
      parallel(team, 8, [&](Index piece) {
        const Range some = part_of(count, 8, piece);
        for (Index t = some.begin; t < some.end; ++t) {
          tiles.transform_input(first + t, inputs + t * pitch, in_plane);
          float* from[M][M];
          tiles.results(first + t, from);
          for_vectors(0, outputs, [&](Index n, auto lanes) LAMBDA {
            float* to = cotangents + packed_at(count, outputs, t, n);
            transform<kOfCotangent<M>>(
                [&](int i, int j) LAMBDA {
                  if (!from[i][j]) return Vector{};
                  prefetch(from[i][j] + n, M * sweep.stride.y);
                  return lanes.load(from[i][j] + n);
                },
                [&](int i, int j, Vector v) LAMBDA { store(to + (i * N + j) * out_plane, v); });
          });
        }
      });
      parallel(team, kPlaces, [&](Index place) {
        for (Index c = 0; c < channels; c += 2 * kRowBlock) {
          const Index height = std::min(2 * kRowBlock, channels - c);
          const float* rows[2 * kRowBlock];
          float* results[2 * kRowBlock];
          for (Index m = 0; m < height; ++m) {
            rows[m] = inputs + place * in_plane + c + m;
            results[m] = sums + (b * kPlaces + place) * sum_plane + (c + m) * padded;
          }
          multiply_packed({rows, results, height, offsets}, count, cotangents + place * out_plane,
                          {0, padded}, turn > 0);
        }
      });
    }
  });

  std::atomic<bool> is_finite{true};
  const Index pieces = pieces_for(channels, kLanes, 16);
  parallel(call, pieces, [&](Index piece) {
    const Range own = part_of(channels, pieces, piece, kLanes);
    Scratch block(9 * kLanes * padded);
    Vector check{};
    for (Index first = own.begin; first < own.end; first += kLanes) {
      const Index count = std::min(kLanes, own.end - first), size = count * padded;
      float* from = sums + first * padded;
      for (Index plane = kPlaces; plane < bands * kPlaces; ++plane) {
        float* total = from + plane % kPlaces * sum_plane;
        for (Index i = 0; i < size; i += kLanes) {
          store(total + i, load(total + i) + load(from + plane * sum_plane + i));
        }
      }
      for (Index c = 0; c < count; ++c) {
        for (Index n = 0; n < padded; n += kLanes) {
          transform<kToWeight<M>>(
              [&](int i, int j)
                  LAMBDA { return load(from + (i * N + j) * sum_plane + c * padded + n); },
              [&](int i, int j, Vector v) LAMBDA {
                check += v * 0;
                store(block + (9 * c + 3 * i + j) * padded + n, v);
              });
        }
      }
      copy_transposed(block, padded, 9 * count, outputs, d_weight + 9 * first, 9 * channels);
    }
    if (any(check != 0)) is_finite = false;
  });
  return is_finite;
}

// Runs `use(tiles)` with the size of tile that costs least, unless the direct sum costs less.
template <class Use>
bool with_best_tiles(const Sweep& sweep, bool is_forward, Use use) {
  const Point least = sweep.least(), most = sweep.most();
  const bool is_square = sweep.tap_count() == 9 && most.y - least.y == 2 && most.x - least.x == 2;
  if (!is_square || sweep.step.y != 1 || sweep.step.x != 1) return false;
  const Tiles<2> small{sweep};
  const Tiles<4> large{sweep};
  const double direct =
      9.0 * sweep.pixels() * sweep.channels * ceil_div(sweep.result_channels, kLanes);
  if (direct <= std::min(small.cost(is_forward), large.cost(is_forward))) return false;
  return small.cost(is_forward) <= large.cost(is_forward) ? use(small) : use(large);
}

}  // namespace

bool winograd(const Call& call, const Sweep& sweep, Columns weight, const Epilogue& epilogue) {
  return with_best_tiles(sweep, true, [&](auto& tiles) {
    return tiles.count <= kFewTiles ? by_panels(call, tiles, weight, epilogue)
                                    : by_tiles(call, tiles, weight, epilogue);
  });
}

bool winograd_weight_gradient(const Call& call, const Sweep& sweep, float* d_weight) {
  return with_best_tiles(sweep, false,
                         [&](auto& tiles) { return weight_gradient(call, tiles, d_weight); });
}

}  // namespace paddlejax::ISA
