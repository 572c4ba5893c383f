// The CUDA backend: a shared-memory tree reduction against warp-shuffle versions.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>

#include <cfloat>
#include <stdexcept>

#include "softmax.h"

#define CUDA(call) require((call), #call)

namespace {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kReferenceThreads = 256;
constexpr int kLaunches = 8;  // in one graph, which spreads the launch latency over them

void require(cudaError_t status, const char* call) {
    if (status != cudaSuccess) throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// Every thread of the block must call this. Each gets the result.
template <class Combine>
__device__ float tree_reduce(float value, float* shared, Combine combine) {
    shared[threadIdx.x] = value;
    __syncthreads();
    for (unsigned stride = kReferenceThreads / 2; stride > 0; stride /= 2) {
        if (threadIdx.x < stride) shared[threadIdx.x] = combine(shared[threadIdx.x], shared[threadIdx.x + stride]);
        __syncthreads();
    }
    value = shared[0];
    __syncthreads();  // all have read it before the next reduction overwrites it
    return value;
}

// One block a row.
__global__ void softmax_reference(const float* in, float* out, int cols, float scale) {
    __shared__ float shared[kReferenceThreads];
    in += static_cast<size_t>(blockIdx.x) * cols;
    out += static_cast<size_t>(blockIdx.x) * cols;
    float top = -FLT_MAX;
    for (int col = threadIdx.x; col < cols; col += kReferenceThreads) top = fmaxf(top, in[col]);
    top = tree_reduce(top, shared, Max());
    float sum = 0;
    for (int col = threadIdx.x; col < cols; col += kReferenceThreads) sum += expf(scale * (in[col] - top));
    sum = tree_reduce(sum, shared, Sum());
    for (int col = threadIdx.x; col < cols; col += kReferenceThreads) out[col] = expf(scale * (in[col] - top)) / sum;
}

// Every lane of the warp must call this. Each gets the result.
template <class Combine>
__device__ float warp_reduce(float value, Combine combine) {
    for (int offset = kWarp / 2; offset > 0; offset /= 2) {
        value = combine(value, __shfl_xor_sync(kAllLanes, value, offset));
    }
    return value;
}

// Reduces over the `Threads` that share a row. `shared` has a slot a warp, and is used once.
template <int Threads, class Combine>
__device__ float row_reduce(float value, float* shared, Combine combine) {
    value = warp_reduce(value, combine);
    if constexpr (Threads > kWarp) {
        if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = value;
        __syncthreads();
        value = shared[0];
        for (int warp = 1; warp < Threads / kWarp; ++warp) value = combine(value, shared[warp]);
    }
    return value;
}

// `Threads` threads a row and `Rows` rows a block: a warp for a short row, a whole block for a long one.
template <int Threads, int Rows>
__global__ void softmax_shuffle(const float* __restrict__ in, float* __restrict__ out, int rows, int cols,
                                float scale) {
    static_assert(Threads == kWarp || Rows == 1, "rows that share a block cannot use its barrier");
    __shared__ float tops[Threads / kWarp];
    __shared__ float sums[Threads / kWarp];
    const int row = blockIdx.x * Rows + threadIdx.x / Threads;
    const int first = threadIdx.x % Threads;
    if (row >= rows) return;  // only whole warps leave, and only where there is no barrier
    in += static_cast<size_t>(row) * cols;
    out += static_cast<size_t>(row) * cols;
    float top = -FLT_MAX;
    for (int col = first; col < cols; col += Threads) top = fmaxf(top, in[col]);
    top = row_reduce<Threads>(top, tops, Max());
    float sum = 0;
    for (int col = first; col < cols; col += Threads) sum += __expf(scale * (in[col] - top));
    const float inverse = 1 / row_reduce<Threads>(sum, sums, Sum());
    for (int col = first; col < cols; col += Threads) out[col] = __expf(scale * (in[col] - top)) * inverse;
    if (PLANT_OVERRUN && row == rows - 1 && first == 0) out[cols] = 0;
}

struct Device {
    const Problem* problem = nullptr;
    size_t bytes = 0;
    float* in = nullptr;
    float* out = nullptr;
    cudaStream_t stream = nullptr;
    cudaEvent_t start = nullptr;
    cudaEvent_t stop = nullptr;
    std::vector<cudaGraphExec_t> graphs;  // by variant, made on first use
} device;

template <int Threads, int Rows>
void launch_shuffle() {
    const Problem& problem = *device.problem;
    const int blocks = (problem.rows + Rows - 1) / Rows;
    softmax_shuffle<Threads, Rows><<<blocks, Threads * Rows, 0, device.stream>>>(
        device.in, device.out, problem.rows, problem.cols, problem.scale);
}

void launch_reference() {
    const Problem& problem = *device.problem;
    softmax_reference<<<problem.rows, kReferenceThreads, 0, device.stream>>>(
        device.in, device.out, problem.cols, problem.scale);
}

void launch(int variant) {
    using Launcher = void (*)();
    static const Launcher launchers[] = {launch_reference,       launch_shuffle<32, 4>,  launch_shuffle<32, 8>,
                                         launch_shuffle<128, 1>, launch_shuffle<256, 1>, launch_shuffle<512, 1>};
    launchers[variant]();
    CUDA(cudaGetLastError());
}

cudaGraphExec_t graph_of(int variant) {
    if (device.graphs[variant] == nullptr) {
        launch(variant);  // loads the kernel's module before the capture
        CUDA(cudaStreamSynchronize(device.stream));
        cudaGraph_t graph;
        CUDA(cudaStreamBeginCapture(device.stream, cudaStreamCaptureModeThreadLocal));
        for (int count = 0; count < kLaunches; ++count) launch(variant);
        CUDA(cudaStreamEndCapture(device.stream, &graph));
        CUDA(cudaGraphInstantiateWithFlags(&device.graphs[variant], graph, 0));
        CUDA(cudaGraphDestroy(graph));
    }
    return device.graphs[variant];
}

}  // namespace

const std::vector<std::string>& variants() {
    static const std::vector<std::string> names = {"reference", "warp-4",    "warp-8",
                                                   "block-128", "block-256", "block-512"};
    return names;
}

int timed_elements() { return 1 << 22; }

void load(const Problem& problem) {
    device.problem = &problem;
    device.bytes = problem.input.size() * sizeof(float);
    device.graphs.assign(variants().size(), nullptr);
    CUDA(cudaMalloc(&device.in, device.bytes));
    // The timed buffer fills its last page, so the planted overrun would crash before a sanitizer saw it.
    const bool is_timed = problem.input.size() == static_cast<size_t>(timed_elements());
    CUDA(cudaMalloc(&device.out, device.bytes + (PLANT_OVERRUN && is_timed ? sizeof(float) : 0)));
    CUDA(cudaStreamCreate(&device.stream));
    CUDA(cudaEventCreate(&device.start));
    CUDA(cudaEventCreate(&device.stop));
    CUDA(cudaMemcpyAsync(device.in, problem.input.data(), device.bytes, cudaMemcpyHostToDevice, device.stream));
    CUDA(cudaStreamSynchronize(device.stream));
}

std::vector<float> compute(int variant) {
    std::vector<float> output(device.problem->input.size());
    CUDA(cudaMemsetAsync(device.out, 0xff, device.bytes, device.stream));  // all bits set is a NaN
    launch(variant);
    CUDA(cudaMemcpyAsync(output.data(), device.out, device.bytes, cudaMemcpyDeviceToHost, device.stream));
    CUDA(cudaStreamSynchronize(device.stream));
    return output;
}

double time_us(int variant) {
    const cudaGraphExec_t graph = graph_of(variant);
    CUDA(cudaEventRecord(device.start, device.stream));
    CUDA(cudaGraphLaunch(graph, device.stream));
    CUDA(cudaEventRecord(device.stop, device.stream));
    CUDA(cudaEventSynchronize(device.stop));
    float milliseconds = 0;
    CUDA(cudaEventElapsedTime(&milliseconds, device.start, device.stop));
    return milliseconds * 1000.0 / kLaunches;
}

void profile(int variant) {
    CUDA(cudaProfilerStart());
    time_us(variant);
    CUDA(cudaProfilerStop());
}

void unload() {
    for (cudaGraphExec_t graph : device.graphs) {
        if (graph != nullptr) CUDA(cudaGraphExecDestroy(graph));
    }
    CUDA(cudaEventDestroy(device.start));
    CUDA(cudaEventDestroy(device.stop));
    CUDA(cudaStreamDestroy(device.stream));
    CUDA(cudaFree(device.in));
    CUDA(cudaFree(device.out));
    device = Device();
}
