// Tiles of masked scores, which both passes are made of.
//
// A tile is transposed, `[keys][rows]`, with a row of the scores in each lane. A row's maximum and
// sum then need no step across lanes, and the tile is a packed panel for its product with the
// values.
#pragma once

#include "_attention/cpu.h"
#include "_runtime/native/matmul.h"

namespace paddlejax::ISA::attending {

constexpr Index kKeys = 96;   // In a block.
constexpr Index kAtOnce = 4;  // A tile's keys are padded to a multiple of this, with hidden ones.

// What is true of several rows together.
struct Extent {
  Range keys, queries, segments;

  void add(const Extent& other) {
    keys = joined(keys, other.keys);
    queries = joined(queries, other.queries);
    segments = joined(segments, other.segments);
  }
};

// Up to `kPanel` rows. Lanes beyond `count` repeat the last, and nothing reads their results.
struct Panel {
  Index count, width;
  Extent extent;
  Range common;  // The keys that the band and the length allow to every row.
  Integers begin[kPanel / kLanes], end[kPanel / kLanes], query[kPanel / kLanes];
  Integers segment[kPanel / kLanes];
  Bits seed[kPanel / kLanes];
  Row rows[kPanel];

  void set(const Problem& problem, Index example, Index key_head, Range own);
};

// Copies of some keys and values of one head, which a core's cache holds while panels pass by.
class KeyBlock {
 public:
  KeyBlock(const Problem& problem, Index example, Index key_head);

  // Takes what these rows may see of `keys`. False if that is nothing.
  bool load(Range keys, const Extent& rows);
  Range held() const { return held_; }

  // The least range of the block that holds all that the panel sees. `scores` must come next.
  Range narrowed(const Panel& panel);

  // Sets `tile [keys][width]` from `queries [depth][width]`, with -inf where hidden.
  void scores(const Panel& panel, Range keys, const float* queries, float* tile);

  // tile[key][lane] = sum over d of values[key][d] * panel[d][lane]
  void times_values(Range keys, const float* panel, Index width, float* tile);

  // sums[d][lane] += sum over keys of keys or values[key][d] * tile[key][lane]
  void add_keys(Range keys, const float* tile, Index width, float* sums);
  void add_values(Range keys, const float* tile, Index width, float* sums);

 private:
  struct Copy {
    Index depth, pitch;
    Scratch<float> data;
    Index offsets[kKeys];

    explicit Copy(Index depth);
  };

  Range trimmed(Range keys, const Extent& rows) const;
  void transpose_dense(const Panel& panel, Range keys);
  void multiply(const Copy& copy, Range keys, const float* panel, Index width, float* tile);
  void add(const Copy& copy, Range keys, const float* tile, Index width, float* sums);

  const Problem& problem_;
  const Index example_, key_head_;
  const char* key_mask_;  // The line of `dense` that all rows share, if they do.
  const std::int32_t* segments_;
  Copy keys_, values_;
  Scratch<float> dense_;
  Scratch<Index> counting_;
  Scratch<const float*> rows_;
  Scratch<float*> results_;
  Range held_{};
  float bias_[kKeys];  // From `key_mask_`, or NaN if the key or its value is not finite.
  bool has_bias_ = false;
};

// Copies a panel's rows of `from`, times `scale`, into `to [width][depth]`. The rest are zeros.
void gather(const Panel& panel, Heads from, float scale, float* to);

// Stores `from [depth][width]` as a panel's rows of `to`, each times its factor.
void scatter(const Panel& panel, const float* from, const float* factors, Heads to);

}  // namespace paddlejax::ISA::attending
