#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kCachedFloats = (kLanes == 16 ? 64 : 32) << 10;  // A part of the level-2 cache.
constexpr Index kMostDepth = 512;

// Of one strip of columns.
struct Product {
  Index depth;
  const float* panel;
  Range columns;
  bool accumulate;
  const Finish* finish;
};

template <int Height, int Vectors>
INLINE void tile(const Rows& a, Index first, const Product& product) {
  constexpr int kOwn = std::min<int>(Vectors, kPanel / kLanes);
  const float *rows[Height], *panel = product.panel,
                             *next_panel = panel + product.depth * kOwn * kLanes;
  Tile<Height, Vectors> c{{}, a.results + first, product.columns.begin, product.columns.size()};
  const Index soon = product.finish ? product.finish->ahead : 0;
  UNROLL for (int m = 0; m < Height; ++m) {
    rows[m] = a.rows[first + m];
    UNROLL for (int n = 0; n < Vectors * kLanes; n += 16)
        prefetch_to_write(c.rows[m] + c.column, n + soon);
  }
  Index ahead = product.depth;  // Where rows are adjacent, the next tile's begin here.
  for (const Index *offset = a.offsets, *end = offset + product.depth; offset != end; ++offset) {
    prefetch(rows[Height - 1], ahead += Height);
    Vector b[Vectors];
    UNROLL for (int v = 0; v < kOwn; ++v, panel += kLanes) b[v] = load(panel);
    UNROLL for (int v = kOwn; v < Vectors; ++v, next_panel += kLanes) b[v] = load(next_panel);
    UNROLL for (int m = 0; m < Height; ++m) {
      const Vector value = splat(rows[m][*offset]);
      UNROLL for (int v = 0; v < Vectors; ++v) c.sums[m][v] = fma(value, b[v], c.sums[m][v]);
    }
  }
  if (product.accumulate) {
    c.each_place([](Vector& sum, float* place, auto lanes) LAMBDA { sum += lanes.load(place); });
  }
  if (product.finish) product.finish->apply(c);
  c.store();
}

// The tallest tiles first, and then lower ones for the rows that remain.
template <int Vectors, int Height, int... Lower>
__attribute__((noinline)) void tiles(const Rows& a, const Product& product, Index first = 0) {
  for (; first + Height <= a.count; first += Height) tile<Height, Vectors>(a, first, product);
  if constexpr (sizeof...(Lower) > 0) {
    if (first < a.count) tiles<Vectors, Lower...>(a, product, first);
  }
}

void pack_panel(Columns b, Index depth, Range columns, float* panel) {
  const Index width = round_up(columns.size(), kLanes);
  if (b.stride == 1) {
    for (Index k = 0; k < depth; ++k, panel += width) {
      const float* row = b.data + b.offsets[k] + columns.begin;
      if (k + 8 < depth) {
        for (Index n = 0; n < width; n += 16) {
          __builtin_prefetch(b.data + b.offsets[k + 8] + columns.begin + n);
        }
      }
      for_vectors(0, columns.size(),
                  [&](Index n, auto lanes) { store(panel + n, lanes.load(row + n)); });
    }
    return;
  }
  // The rows whose offsets lie within one vector come from one transposition.
  for (Index n = columns.begin; n < columns.end; n += kLanes, panel += kLanes) {
    for (Index k = 0, end = 0; k < depth;) {
      const Index first = b.offsets[k];
      const bool in_a_row = k + kLanes <= depth && b.offsets[k + kLanes - 1] == first + kLanes - 1;
      const float* from = b.data + first + n * b.stride;
      Vector block[kLanes];
      if (in_a_row && n + kLanes <= columns.end) {
        UNROLL for (Index i = 0; i < kLanes; ++i) block[i] = load(from + i * b.stride);
        transpose(block);
        UNROLL for (Index i = 0; i < kLanes; ++i) store(panel + (k + i) * width, block[i]);
        end = k += kLanes;
        continue;
      }
      while (end < depth && b.offsets[end] < first + kLanes) ++end;
      const Index span = b.offsets[end - 1] - first + 1;
      UNROLL for (Index i = 0; i < kLanes; ++i) {
        block[i] = n + i < columns.end ? load(from + i * b.stride, span) : Vector{};
      }
      transpose(block);
      for (; k < end; ++k) store(panel + k * width, block[b.offsets[k] - first]);
    }
  }
}

}  // namespace

void pack(Columns b, Index depth, Range columns, float* panels) {
  for (Index n = columns.begin; n < columns.end; n += kPanel, panels += depth * kPanel) {
    pack_panel(b, depth, {n, std::min(n + kPanel, columns.end)}, panels);
  }
}

void multiply_packed(Rows a, Index depth, const float* panels, Range columns, bool accumulate,
                     const Finish* finish) {
  for (Index n = columns.begin; n < columns.end; panels += depth * kPanel) {
    const Product product{depth, panels, next_strip(n, columns.end), accumulate, finish};
    const Index vectors = ceil_div(product.columns.size(), kLanes);
    n = product.columns.end;
    if (vectors == 1) {
      tiles<1, 8, 4, 2, 1>(a, product);
    } else if constexpr (kRegisters == 16) {
      vectors == 2 ? tiles<2, 6, 4, 2, 1>(a, product) : tiles<3, 4, 2, 1>(a, product);
    } else if (vectors == 2) {
      tiles<2, 8, 4, 2, 1>(a, product);
    } else if (vectors == 3) {
      tiles<3, 8, 4, 2, 1>(a, product);
    } else {
      tiles<4, 6, 4, 2, 1>(a, product);
    }
  }
}

void multiply(Rows a, Index depth, Columns b, Range columns, bool accumulate, const Finish* finish,
              const std::function<void(Rows, Range)>& done) {
  const Index chunks = std::max<Index>(1, ceil_div(depth, kMostDepth));
  const Index deepest = std::max(kLanes, round_up(ceil_div(depth, chunks), kLanes));
  const Index widest = std::max<Index>(1, kCachedFloats / deepest / kPanel) * kPanel;
  Scratch panels(b.packed ? 0 : packed_size(deepest, std::min(widest, columns.size())));
  for (Index n = columns.begin; n < columns.end; n += widest) {
    const Range block{n, std::min(n + widest, columns.end)};
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Range k = part_of(depth, chunks, chunk, kLanes);
      if (!b.packed) pack({b.data, b.offsets + k.begin, b.stride}, k.size(), block, panels);
      for (Index m = 0; m < a.count; m += kRowBlock) {
        Rows rows = a.slice(m, m + kRowBlock);
        rows.offsets += k.begin;
        const bool is_last = chunk == chunks - 1;
        // Of panels that were packed whole, a chunk's rows do not lie together.
        for (Index j = block.begin, step = b.packed && chunks > 1 ? kPanel : widest; j < block.end;
             j += step) {
          const Range own{j, std::min(j + step, block.end)};
          const float* from =
              b.packed ? b.packed + (j - columns.begin) * depth + packed_size(k.begin, own.size())
                       : panels;
          multiply_packed(rows, k.size(), from, own, accumulate || chunk,
                          is_last ? finish : nullptr);
        }
        if (done && is_last) done(rows, block);
      }
    }
  }
}

void copy_transposed(const float* from, Index from_stride, Index rows, Index columns, float* to,
                     Index to_stride) {
  // Each band of rows is read along its length, and fills whole cache lines of the result.
  for (Index top = 0; top < rows; top += 16) {
    for_vectors(0, columns, [&](Index j, auto across) {
      for_vectors(top, std::min(top + 16, rows), [&](Index i, auto down) {
        Vector block[kLanes];
        UNROLL for (Index r = 0; r < kLanes; ++r) {
          block[r] = r < down.count ? across.load(from + (i + r) * from_stride + j) : Vector{};
        }
        transpose(block);
        UNROLL for (Index c = 0; c < kLanes; ++c) {
          if (c < across.count) down.store(to + (j + c) * to_stride + i, block[c]);
        }
      });
    });
  }
}

void matmul(const Call& call, Matrix a, Matrix b, Matrix c, bool accumulate) {
  // Read in place, a transposed `a` would touch a new line for each k, often in one set of the
  // cache.
  const bool copies = a.column_stride != 1;
  const Index depth = a.columns, chunk = copies ? kMostDepth : depth, pitch = kMostDepth + 16;
  Scratch<Index> offsets(2 * depth);
  for (Index k = 0; k < depth; ++k) offsets[k] = k, offsets[depth + k] = k * b.row_stride;
  // Each band of rows packs `b` anew, and each strip of columns makes any copy of `a` anew.
  const Index wanted = pieces_for(c.rows * c.columns * depth, 1 << 21, 8);
  const bool rows_first = copies && c.rows >= c.columns;
  const Index fewest_bands =
      std::max(pieces_for(c.rows, 96, rows_first ? wanted : 1), ceil_div(c.rows, 512));
  const Index strips = pieces_for(c.columns, kPanel, ceil_div(wanted, fewest_bands));
  const Index bands = std::max(fewest_bands, pieces_for(c.rows, 96, wanted / strips));
  parallel(call, bands * strips, [&](Index piece) {
    const Range band = part_of(c.rows, bands, piece / strips, kRowBlock);
    Scratch<const float*> rows(band.size());
    Scratch<float*> results(band.size());
    Scratch copy(copies ? band.size() * pitch : 0);
    for (Index m = 0; m < band.size(); ++m) {
      rows[m] = copies ? copy + m * pitch : a.data + (band.begin + m) * a.row_stride;
      results[m] = c.data + (band.begin + m) * c.row_stride;
    }
    for (Index k = 0; k < depth; k += chunk) {
      const Index size = std::min(chunk, depth - k);
      if (copies) {
        const float* from = a.data + k * a.column_stride + band.begin;
        copy_transposed(from, a.column_stride, size, band.size(), copy, pitch);
      }
      multiply({rows, results, band.size(), offsets}, size,
               {b.data, offsets + depth + k, b.column_stride},
               part_of(c.columns, strips, piece % strips, kPanel), accumulate || k);
    }
  });
}

void sum_rows(const Call& call, Matrix a, float* sums, bool accumulate) {
  const Index strips = pieces_for(a.rows * a.columns, 1 << 16, 4);
  parallel(call, strips, [=](Index strip) {
    const Range own = part_of(a.columns, strips, strip, 16);
    for (Index first = 0; first < a.rows; first += 16) {
      for_vectors(own.begin, own.end, [&](Index j, auto lanes) {
        Vector total{};
        for (Index i = first; i < std::min(first + 16, a.rows); ++i) {
          total += lanes.load(a.data + i * a.row_stride + j);
        }
        lanes.store(sums + j, accumulate || first ? lanes.load(sums + j) + total : total);
      });
    }
  });
}

}  // namespace paddlejax::ISA
