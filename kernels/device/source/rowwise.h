// Operations on rows of f32.

// The first three have a group for each row.

// An RMS norm or, with a bias, a layer norm. The factors are the gain, and the parameter is epsilon.
DEVICE void norm_rows(Item item, Storage s, RowArgs a) {
  GLOBAL const float* x = a.x + (size_t)item.group * a.width;
  float sum = 0;
  for (uint i = item.index; a.bias && i < a.width; i += kGroup) sum += x[i];
  const float mean = group_sum(item, sum) / (float)a.width;
  float squares = 0;
  for (uint i = item.index; i < a.width; i += kGroup) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / sqrt(group_sum(item, squares) / (float)a.width + a.parameter);
  for (uint i = item.index; i < a.width; i += kGroup) {
    a.out[(size_t)item.group * a.width + i] = (x[i] - mean) * scale * a.factors[i] + (a.bias ? a.bias[i] : 0);
  }
}

// softmax(x) = exp(x - peak) / sum
typedef struct {
  float peak, sum;
} Divisor;

DEVICE Divisor divisor_of(Item item, GLOBAL const float* x, uint width) {
  Divisor divisor = {-INFINITY, 0};
  for (uint i = item.index; i < width; i += kGroup) divisor.peak = fmax(divisor.peak, x[i]);
  divisor.peak = group_max(item, divisor.peak);
  for (uint i = item.index; i < width; i += kGroup) divisor.sum += exp(x[i] - divisor.peak);
  divisor.sum = group_sum(item, divisor.sum);
  return divisor;
}

DEVICE void softmax_rows(Item item, Storage s, RowArgs a) {
  GLOBAL float* x = a.out + (size_t)item.group * a.width;
  const Divisor divisor = divisor_of(item, x, a.width);
  for (uint i = item.index; i < a.width; i += kGroup) x[i] = exp(x[i] - divisor.peak) / divisor.sum;
}

// out[row] is that of the row's pick.
DEVICE void log_probabilities(Item item, Storage s, RowArgs a) {
  GLOBAL const float* x = a.x + (size_t)item.group * a.width;
  const Divisor divisor = divisor_of(item, x, a.width);
  if (item.index == 0) a.out[item.group] = x[a.picks[item.group]] - divisor.peak - log(divisor.sum);
}

// The next three have a work item for each value.

DEVICE void soft_cap_rows(Item item, Storage s, RowArgs a) {
  const size_t i = place_of(item);
  if (i < (size_t)a.rows * a.width) a.out[i] = a.parameter * tanh(a.out[i] / a.parameter);
}

// The factors are a gate for each row, or null.
DEVICE void add_rows(Item item, Storage s, RowArgs a) {
  const size_t i = place_of(item);
  if (i < (size_t)a.rows * a.width) a.out[i] += (a.factors ? sigmoid(a.factors[i / a.width]) : 1) * a.x[i];
}

DEVICE void gather_rows(Item item, Storage s, RowArgs a) {
  const size_t i = place_of(item);
  if (i < (size_t)a.rows * a.width) a.out[i] = a.x[(size_t)a.picks[i / a.width] * a.width + i % a.width];
}

// The last two have a work item for each pair of a head.
typedef struct {
  uint row, pair, head_start, first, second;
} Turn;

DEVICE Turn turn_of(Item item, RopeArgs a) {
  const uint place = (uint)place_of(item);
  const uint pairs = a.head_size / 2;
  const uint pair = place % pairs;
  const Turn turn = {place / (a.width / 2), pair, place % (a.width / 2) / pairs * a.head_size,
                     a.halves ? pair : 2 * pair, a.halves ? pair + pairs : 2 * pair + 1};
  return turn;
}

DEVICE void turns(Item item, Storage s, RopeArgs a) {
  const Turn turn = turn_of(item, a);
  if (turn.row >= a.rows) return;
  const float angle = (float)(a.position + turn.row) * a.from[turn.pair];
  a.out[turn.row * a.width + turn.first] = a.magnitude * cos(angle);
  a.out[turn.row * a.width + turn.second] = a.magnitude * sin(angle);
}

DEVICE void rope(Item item, Storage s, RopeArgs a) {
  const Turn turn = turn_of(item, a);
  if (turn.row >= a.rows) return;
  GLOBAL float* head = a.out + (size_t)turn.row * a.width + turn.head_start;
  const float cosine = a.from[turn.row * a.head_size + turn.first];
  const float sine = a.from[turn.row * a.head_size + turn.second];
  const float x = head[turn.first];
  const float y = head[turn.second];
  head[turn.first] = x * cosine - y * sine;
  head[turn.second] = x * sine + y * cosine;
}
