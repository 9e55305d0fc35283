// The LSTM and GRU of `xla.py` over time, in one direction, with the recurrent weight packed once.
//
// Members of the batch are independent, so each thread takes some of them through every step.
// The forward pass keeps the activated gates, and as `memory` an LSTM's cell or a GRU's projection
// of the output for its candidate.
#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {
namespace {

// The inputs are x, weight_ih, weight_hh, bias_ih, bias_hh, h, c and real. The option is `reverse`.
struct Scan {
  const Call& call;
  const Index steps = call.inputs[0][0], batch = call.inputs[0][1], features = call.inputs[0][2];
  const Index gates = call.inputs[2][0], width = call.inputs[2][1];
  const bool is_lstm = gates == 4 * width, reverse = call.options[0];
  const Matrix x{call.inputs[0].floats(), steps* batch, features, features};
  const Matrix weight_ih{call.inputs[1].floats(), gates, features, features};
  const Matrix weight_hh{call.inputs[2].floats(), gates, width, width};

  // The first of the rows `[time * batch]` at this turn of the loop.
  Index row_at(Index turn) const { return (reverse ? steps - 1 - turn : turn) * batch; }
  bool is_real(Index row) const {
    return !call.inputs[7] || static_cast<const bool*>(call.inputs[7].data)[row];
  }
  // A state before this turn, from all its later values and the input that has its first.
  float* before(Index turn, Index member, float* later, Index input) const {
    return turn ? later + (row_at(turn - 1) + member) * width
                : call.inputs[input].floats() + member * width;
  }

  // Calls `run(members, times_weight)` on each thread. `times_weight(a, c, accumulate)` multiplies
  // the members' rows of `a` by `weight`, into those of `c`.
  template <class Run>
  void share_out(Matrix weight, Run run) const {
    const Index depth = weight.rows, columns = weight.columns;
    Scratch packed(packed_size(depth, columns));
    Scratch<Index> offsets(2 * depth);
    for (Index k = 0; k < depth; ++k) offsets[k] = k, offsets[depth + k] = k * weight.row_stride;
    Columns b{weight.data, offsets + depth, weight.column_stride};
    parallel(call, ceil_div(columns, kPanel), [&](Index panel) {
      const Index n = panel * kPanel;
      pack(b, depth, {n, std::min(n + kPanel, columns)}, packed + n * depth);
    });
    b.packed = packed;
    const Index bands = std::clamp<Index>(batch / 2, 1, call.threads);  // No sum crosses them.
    parallel(call, bands, [&](Index band) {
      const Range members = part_of(batch, bands, band);
      Scratch<const float*> rows(members.size());
      Scratch<float*> results(members.size());
      run(members, [&](const float* a, float* c, bool accumulate) {
        for (Index m = 0; m < members.size(); ++m)
          rows[m] = a + m * depth, results[m] = c + m * columns;
        multiply({rows, results, members.size(), offsets}, depth, b, {0, columns}, accumulate);
      });
    });
  }
};

}  // namespace

// -> outputs, gates, memory
void recurrence(const Call& call) {
  const Scan s{call};
  const Index width = s.width;
  const float *bias_ih = call.inputs[3].floats(), *bias_hh = call.inputs[4].floats();
  float *outputs = call.outputs[0].floats(), *gates = call.outputs[1].floats();
  float* memory = call.outputs[2].floats();
  matmul(call, s.x, s.weight_ih.transposed(), {gates, s.x.rows, s.gates, s.gates});
  s.share_out(s.weight_hh.transposed(), [&](Range members, auto times_weight) {
    Scratch projected(members.size() * s.gates);
    for (Index turn = 0; turn < s.steps; ++turn) {
      times_weight(s.before(turn, members.begin, outputs, 5), projected, false);
      for (Index m = members.begin; m < members.end; ++m) {
        const Index row = s.row_at(turn) + m;
        const float *old_h = s.before(turn, m, outputs, 5),
                    *from_h = projected + (m - members.begin) * s.gates;
        const float* old_c = s.is_lstm ? s.before(turn, m, memory, 6) : old_h;
        float *g = gates + row * s.gates, *h = outputs + row * width, *kept = memory + row * width;
        if (!s.is_real(row)) {
          std::copy_n(old_h, width, h), std::copy_n(old_c, width, kept);
          continue;
        }
        for_vectors(0, width, [=, is_lstm = s.is_lstm](Index j, auto lanes) {
          const auto sum = [&](const float* values, const float* bias, Index gate) {
            const Vector v = lanes.load(values + gate * width + j);
            return bias ? v + lanes.load(bias + gate * width + j) : v;
          };
          const auto both = [&](Index gate) {
            return sum(g, bias_ih, gate) + sum(from_h, bias_hh, gate);
          };
          const auto keep = [&](Index gate, Vector v) {
            return lanes.store(g + gate * width + j, v), v;
          };
          const Vector first = keep(0, sigmoid(both(0))), second = keep(1, sigmoid(both(1)));
          if (is_lstm) {
            const Vector c = fma(second, lanes.load(old_c + j), first * keep(2, tanh(both(2))));
            lanes.store(kept + j, c);
            lanes.store(h + j, keep(3, sigmoid(both(3))) * tanh(c));
          } else {
            const Vector h_new = sum(from_h, bias_hh, 2);
            const Vector candidate = keep(2, tanh(fma(first, h_new, sum(g, bias_ih, 2))));
            lanes.store(kept + j, h_new);
            lanes.store(h + j, fma(second, lanes.load(old_h + j) - candidate, candidate));
          }
        });
      }
    }
  });
}

// The same inputs, then outputs, gates, memory, and the cotangents of outputs and of the last h and
// c
// -> the cotangents of the first seven inputs
void recurrence_gradient(const Call& call) {
  const Scan s{call};
  const Index width = s.width, size = s.x.rows * s.gates;
  float *outputs = call.inputs[8].floats(), *memory = call.inputs[10].floats();
  float *d_h = call.outputs[5].floats(), *d_c = call.outputs[6].floats();
  std::copy_n(call.inputs[12].floats(), s.batch * width, d_h);
  if (s.is_lstm) std::copy_n(call.inputs[13].floats(), s.batch * width, d_c);
  // The cotangents of the two projections, which differ only in a GRU's candidate.
  Scratch of_input(size), of_gru_output(s.is_lstm ? 0 : size);
  float* of_output = s.is_lstm ? of_input : of_gru_output;

  s.share_out(s.weight_hh, [&](Range members, auto times_weight) {
    for (Index turn = s.steps - 1; turn >= 0; --turn) {
      for (Index m = members.begin; m < members.end; ++m) {
        const Index row = s.row_at(turn) + m;
        const float *g = call.inputs[9].floats() + row * s.gates, *kept = memory + row * width;
        const float* d_output = call.inputs[11].floats() + row * width;
        const float* old = s.is_lstm ? s.before(turn, m, memory, 6) : s.before(turn, m, outputs, 5);
        float *to_input = of_input + row * s.gates, *to_output = of_output + row * s.gates;
        float *own_d_h = d_h + m * width, *own_d_c = s.is_lstm ? d_c + m * width : nullptr;
        const bool is_real = s.is_real(row);
        if (!is_real) std::fill_n(to_input, s.gates, 0.0f), std::fill_n(to_output, s.gates, 0.0f);
        for_vectors(0, width, [=](Index j, auto lanes) {
          const Vector d = lanes.load(own_d_h + j) + lanes.load(d_output + j);
          if (!is_real) return lanes.store(own_d_h + j, d);
          const auto gate = [&](Index i) { return lanes.load(g + i * width + j); };
          const auto put = [&](float* to, Index i, Vector v) {
            lanes.store(to + i * width + j, v);
          };
          const Vector first = gate(0), second = gate(1), candidate = gate(2);
          if (own_d_c) {
            const Vector out = gate(3), squashed = tanh(lanes.load(kept + j));
            const Vector of_c = fma(d * out, 1 - squashed * squashed, lanes.load(own_d_c + j));
            put(to_input, 0, of_c * candidate * first * (1 - first));
            put(to_input, 1, of_c * lanes.load(old + j) * second * (1 - second));
            put(to_input, 2, of_c * first * (1 - candidate * candidate));
            put(to_input, 3, d * squashed * out * (1 - out));
            lanes.store(own_d_c + j, of_c * second);
            lanes.store(own_d_h + j, Vector{});
          } else {
            const Vector of_new = d * (1 - second) * (1 - candidate * candidate);
            for (float* to : {to_input, to_output}) {
              put(to, 0, of_new * lanes.load(kept + j) * first * (1 - first));
              put(to, 1, d * (lanes.load(old + j) - candidate) * second * (1 - second));
            }
            put(to_input, 2, of_new), put(to_output, 2, of_new * first);
            lanes.store(own_d_h + j, d * second);
          }
        });
      }
      times_weight(of_output + (s.row_at(turn) + members.begin) * s.gates,
                   d_h + members.begin * width, true);
    }
  });

  const auto rows_of = [&](float* data, Index first, Index rows, Index columns) {
    return Matrix{data + first * columns, rows, columns, columns};
  };
  const Matrix inputs = rows_of(of_input, 0, s.x.rows, s.gates);
  const Matrix d_weight_hh = rows_of(call.outputs[2].floats(), 0, s.gates, width);
  matmul(call, inputs, s.weight_ih, rows_of(call.outputs[0].floats(), 0, s.x.rows, s.features));
  matmul(call, inputs.transposed(), s.x, rows_of(call.outputs[1].floats(), 0, s.gates, s.features));
  matmul(call, rows_of(of_output, s.row_at(0), s.batch, s.gates).transposed(),
         rows_of(call.inputs[5].floats(), 0, s.batch, width), d_weight_hh);
  if (const Index later = s.x.rows - s.batch) {
    matmul(call, rows_of(of_output, s.reverse ? 0 : s.batch, later, s.gates).transposed(),
           rows_of(outputs, s.reverse ? s.batch : 0, later, width), d_weight_hh, true);
  }
  if (call.outputs[3]) sum_rows(call, inputs, call.outputs[3].floats());
  if (call.outputs[4])
    sum_rows(call, rows_of(of_output, 0, s.x.rows, s.gates), call.outputs[4].floats());
}

}  // namespace paddlejax::ISA
