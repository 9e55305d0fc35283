// Max pooling of `[batch, ..., channels]`. The options are the windows.
#include "_runtime/native/vector.h"
#include "_runtime/native/windows.h"

namespace paddlejax::ISA {
namespace {

// Lists, row by row, where the pixels of a window begin in their image. Returns how many it has.
Index pixels_of(const Windows& w, Index i, Index j, Index channels, Index* offsets) {
  Index count = 0;
  for (Index a = 0; a < w.y.kernel; ++a) {
    for (Index b = 0; b < w.x.kernel; ++b) {
      const Index y = w.y.pixel(i, a), x = w.x.pixel(j, b);
      if (0 <= y && y < w.y.image && 0 <= x && x < w.x.image) {
        offsets[count++] = (y * w.x.image + x) * channels;
      }
    }
  }
  return count;
}

}  // namespace

// x -> y
void max_pool(const Call& call) {
  const Windows w(call.options);
  const Array& x = call.inputs[0];
  const Index channels = x[-1], lines = x[0] * w.y.output,
              pieces = pieces_for(x.size(), 1 << 15, 16);
  parallel(call, pieces, [&](Index piece) {
    Scratch<Index> offsets(w.taps());
    const Range own = part_of(lines, pieces, piece);
    for (Index line = own.begin; line < own.end; ++line) {
      const float* image = x.floats() + line / w.y.output * w.y.image * w.x.image * channels;
      for (Index i = line % w.y.output, j = 0; j < w.x.output; ++j) {
        const Index count = pixels_of(w, i, j, channels, offsets);
        float* y = call.outputs[0].floats() + (line * w.x.output + j) * channels;
        for_vectors(0, channels, [&](Index c, auto lanes) {
          Vector most = splat(-kInfinity);
          for (Index t = 0; t < count; ++t) {
            const Vector v = lanes.load(image + offsets[t] + c);
            most = v != v ? v : at_least(most, v);
          }
          lanes.store(y + c, most);
        });
      }
    }
  });
}

// x, y, d_y -> d_x. Each window's cotangent goes to its first maximum. Windows overlap, so a piece
// has whole images.
void max_pool_gradient(const Call& call) {
  const Windows w(call.options);
  const Array& x = call.inputs[0];
  const Index channels = x[-1], size = x.size() / x[0];
  const Index pieces = std::min(x[0], pieces_for(x.size(), 1 << 15));
  parallel(call, pieces, [&](Index piece) {
    Scratch<Index> offsets(w.taps());
    const Range own = part_of(x[0], pieces, piece);
    for (Index n = own.begin; n < own.end; ++n) {
      const float* image = x.floats() + n * size;
      float* d_x = call.outputs[0].floats() + n * size;
      Index cleared = 0, at = n * w.y.output * w.x.output * channels;
      for (Index i = 0; i < w.y.output; ++i) {
        const Index lines = std::clamp<Index>(w.y.pixel(i, w.y.kernel - 1) + 1, 0, w.y.image);
        std::fill(d_x + cleared, d_x + lines * w.x.image * channels, 0.0f);
        cleared = lines * w.x.image * channels;
        for (Index j = 0; j < w.x.output; ++j, at += channels) {
          const Index count = pixels_of(w, i, j, channels, offsets);
          for_vectors(0, channels, [&](Index c, auto lanes) {
            const Vector most = lanes.load(call.inputs[1].floats() + at + c);
            Vector left = lanes.load(call.inputs[2].floats() + at + c);
            for (Index t = 0; t < count; ++t) {
              const Integers is_less = lanes.load(image + offsets[t] + c) < most;
              float* to = d_x + offsets[t] + c;
              lanes.store(to, lanes.load(to) + (is_less ? Vector{} : left));
              left = is_less ? left : Vector{};
            }
          });
        }
      }
      std::fill(d_x + cleared, d_x + size, 0.0f);
    }
  });
}

}  // namespace paddlejax::ISA
