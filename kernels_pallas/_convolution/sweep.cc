#include "_convolution/sweep.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kCachedFloats = 48 << 10;

// Copies `width` pixels of the source's line `y`, from column `x` on.
void copy_line(const Sweep& sweep, Index n, Index y, Index x, Index width, float* to) {
  const bool is_inside = 0 <= y && y < sweep.image.y;
  const Index begin = is_inside ? std::clamp<Index>(-x, 0, width) : width;
  const Index end = std::clamp(sweep.image.x - x, begin, width), channels = sweep.channels;
  const auto clear = [=](Index i, auto lanes) { lanes.store(to + i, Vector{}); };
  for_vectors(0, begin * channels, clear);
  const Index first = ((n * sweep.image.y + y) * sweep.image.x + x) * channels;
  for_vectors(begin * channels, end * channels, [&, from = sweep.source](Index i, auto lanes) {
    lanes.store(to + i, lanes.load(from + (first + i)));
  });
  for_vectors(end * channels, width * channels, clear);
}

}  // namespace

Point Sweep::least() const {
  Point corner = taps.empty() ? Point{} : Point(taps[0]);
  for (const Tap& tap : taps) corner = {std::min(corner.y, tap.y), std::min(corner.x, tap.x)};
  return corner;
}

Point Sweep::most() const {
  Point corner = taps.empty() ? Point{} : Point(taps[0]);
  for (const Tap& tap : taps) corner = {std::max(corner.y, tap.y), std::max(corner.x, tap.x)};
  return corner;
}

void for_patches(const Sweep& sweep, Range lines, Index pixels,
                 const std::function<void(Rows)>& use) {
  const Point least = sweep.least(), most = sweep.most(), count = sweep.count, step = sweep.step;
  const Point last{(count.y - 1) * step.y + most.y, (count.x - 1) * step.x + most.x};
  // Taps that lie a large power of two apart would compete for the same sets of the cache.
  const bool staggers = sweep.tap_count() > 1 && sweep.channels % 128 == 0;
  const bool pads = staggers || std::min(least.y, least.x) < 0 || last.y >= sweep.image.y ||
                    last.x >= sweep.image.x;
  const Index pixel = sweep.channels + (staggers ? 16 : 0);
  const Index width = pads ? last.x - least.x + 1 : sweep.image.x, pitch = width * pixel;
  const Index run = staggers ? 1 : width;
  const Index reach = most.y - least.y + 1;
  // A band has at least as many lines of its own as it shares with the next, and a block of rows.
  const Index fewest = std::max(ceil_div(reach - 1, step.y), ceil_div(kRowBlock, count.x));
  const Index cached = std::max(kCachedFloats / (pitch * step.y), ceil_div(pixels, 2 * count.x));
  const Index at_once = std::max(fewest, std::min(cached, ceil_div(pixels, count.x)));
  const Index bands = ceil_div(lines.size(), at_once);
  if (!bands) return;

  const Index tallest = ceil_div(lines.size(), bands), images = ceil_div(tallest - 1, count.y) + 1;
  Scratch padded(pads ? (tallest * step.y + images * reach) * pitch : 0);
  Scratch<const float*> sources(tallest * count.x);
  Scratch<float*> results(tallest * count.x);
  Scratch<Index> offsets(sweep.tap_count());
  for (Index t = 0; t < sweep.tap_count(); ++t) {
    offsets[t] = (sweep.taps[t].y - least.y) * pitch + (sweep.taps[t].x - least.x) * pixel;
  }
  for (Index b = 0; b < bands; ++b) {
    const Range band = part_of(lines.size(), bands, b);
    float* room = padded;
    Index m = 0;
    for (Index line = lines.begin + band.begin, end = lines.begin + band.end; line < end;) {
      const Index n = line / count.y, top = line % count.y, y = top * step.y + least.y;
      const Index height = std::min(count.y - top, end - line);
      const float* corner = room;
      if (pads) {
        for (Index i = 0; i < (height - 1) * step.y + reach; ++i, room += pitch) {
          for (Index j = 0; j < width; j += run) {
            copy_line(sweep, n, y + i, least.x + j, run, room + j * pixel);
          }
        }
      } else {
        corner = sweep.source + (n * sweep.image.y + y) * pitch + least.x * sweep.channels;
      }
      for (Index i = 0; i < height; ++i) {
        const float* source = corner + i * step.y * pitch;
        float* result = sweep.result_at(n, top + i, 0);
        const Index from_step = step.x * pixel, to_step = sweep.stride.x;
        for (Index j = 0; j < count.x; ++j, ++m) {
          sources[m] = source + j * from_step, results[m] = result + j * to_step;
        }
      }
      line += height;
    }
    use({sources, results, m, offsets});
  }
}

void sum_transposed(const Call& call, float* partial, Index parts, Index rows, Index columns,
                    float* to) {
  const Index size = rows * columns, pieces = pieces_for(parts * size, 1 << 16, 16);
  parallel(call, pieces, [=](Index piece) {
    const Range own = part_of(rows, pieces, piece, kLanes);
    for (Index row = own.begin; row < own.end; row += 4 * kLanes) {
      const Index height = std::min(4 * kLanes, own.end - row);
      for (Index part = 1; part < parts; ++part) {
        for_vectors(row * columns, (row + height) * columns, [=](Index i, auto lanes) {
          lanes.store(partial + i, lanes.load(partial + i) + lanes.load(partial + part * size + i));
        });
      }
      copy_transposed(partial + row * columns, columns, height, columns, to + row, rows);
    }
  });
}

}  // namespace paddlejax::ISA
