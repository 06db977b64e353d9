// The demo's workload: one layer of a tiny model.

#ifndef DECAY
#define DECAY 0.999f
#endif

namespace {

__global__ void relu(float* values, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = fmaxf(values[i], 0.0f);
}

}  // namespace

__global__ void dense(const float* weights, const float* input, float* output, int width) {
  float sum = 0.0f;
  for (int i = 0; i < width; ++i) sum += weights[threadIdx.x * width + i] * input[i];
  output[threadIdx.x] = sum;
}

__global__ void update_weights(float* weights, const float* gradients, float rate) {
  weights[threadIdx.x] = weights[threadIdx.x] * DECAY - rate * gradients[threadIdx.x];
}

void activate(float* values, int count) {
  relu<<<1, count>>>(values, count);
}
