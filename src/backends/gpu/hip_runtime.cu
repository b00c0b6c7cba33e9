// Stands in for libamdhip64, which is opened when a card is first asked for. If it were linked, the
// program would not start without it, and it would abort on a card that the build has no code for.
#include <dlfcn.h>
#include <hip/hip_version.h>

#include <deque>
#include <mutex>
#include <vector>

#include "backends/gpu/vendor_runtime.h"
#include "base/error.h"

namespace keel::gpu {
namespace {

void* hip_library() {
  static void* const library = []() -> void* {
    const std::string name = fmt::format("libamdhip64.so.{}", HIP_VERSION_MAJOR);
    if (void* opened = dlopen(name.c_str(), RTLD_LAZY)) return opened;
    const std::string why = dlerror();
    for (const char* root : {KEEL_ROCM, "/opt/rocm"}) {
      if (void* opened = dlopen(fmt::format("{}/lib/{}", root, name).c_str(), RTLD_LAZY))
        return opened;
    }
    fail("ROCm's runtime cannot be loaded: {}", why);
  }();
  return library;
}

template <class Function>
Function* hip_function(const char* name) {
  void* found = dlsym(hip_library(), name);
  require(found != nullptr, "ROCm's runtime has no {}", name);
  return reinterpret_cast<Function*>(found);
}

// One source file's device code. The compiler has each announce itself before main().
struct CodeObject {
  struct Kernel {
    const void* host_stub;
    char* name;
  };

  const void* binary;
  std::vector<Kernel> kernels;
};

std::deque<CodeObject>& code_objects() {
  static std::deque<CodeObject> all;
  return all;
}

using RegisterKernel = void(void**, const void*, char*, const char*, unsigned, void*, void*, void*,
                            void*, int*);

void register_code_objects() {
  const auto add_binary = hip_function<void**(const void*)>("__hipRegisterFatBinary");
  const auto add_kernel = hip_function<RegisterKernel>("__hipRegisterFunction");
  for (const CodeObject& object : code_objects()) {
    void** module = add_binary(object.binary);
    for (const auto& [stub, name] : object.kernels) {
      add_kernel(module, stub, name, name, ~0U, nullptr, nullptr, nullptr, nullptr, nullptr);
    }
  }
}

}  // namespace

int start_runtime() {
  int count = 0;
  const Status status = hipGetDeviceCount(&count);
  require(status == hipSuccess && count > 0, "no AMD card was found: {}",
          hipGetErrorString(status));
  return count;
}

void load_kernels(const Properties& card) {
  const std::string_view described = card.gcnArchName;  // such as gfx90a:sramecc+:xnack-
  const std::string_view kind = described.substr(0, described.find(':'));
  const std::string_view targets = KEEL_TARGETS;
  // Only the runtime knows which cards a generic target covers.
  require(targets.find(kind) != targets.npos || targets.find("generic") != targets.npos,
          "{} is a {}, and this build is for {}", card.name, kind, targets);
  static std::once_flag once;
  std::call_once(once, register_code_objects);
}

}  // namespace keel::gpu

// NOLINTBEGIN(bugprone-macro-parentheses)
// In two steps, since the headers turn some names into those of a later version.
#define KEEL_FORWARD_AS(Result, name, parameters, arguments)                        \
  Result name parameters {                                                          \
    static const auto function = keel::gpu::hip_function<Result parameters>(#name); \
    return function arguments;                                                      \
  }
#define KEEL_FORWARD(name, parameters, arguments) \
  KEEL_FORWARD_AS(hipError_t, name, parameters, arguments)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

void** __hipRegisterFatBinary(const void* binary) {
  return reinterpret_cast<void**>(&keel::gpu::code_objects().emplace_back(binary));
}

void __hipRegisterFunction(void** object, const void* stub, char* name, const char*, unsigned,
                           void*, void*, void*, void*, int*) {
  reinterpret_cast<keel::gpu::CodeObject*>(object)->kernels.push_back({stub, name});
}

// It is called at exit, when the runtime may be gone.
void __hipUnregisterFatBinary(void**) {}

// clang-format off
KEEL_FORWARD_AS(const char*, hipGetErrorString, (hipError_t error), (error))
KEEL_FORWARD(hipGetLastError, (), ())
KEEL_FORWARD(hipGetDeviceCount, (int* count), (count))
KEEL_FORWARD(hipSetDevice, (int card), (card))
KEEL_FORWARD(hipGetDeviceProperties, (hipDeviceProp_t* into, int card), (into, card))
KEEL_FORWARD(hipDeviceGetAttribute, (int* into, hipDeviceAttribute_t which, int card),
             (into, which, card))

KEEL_FORWARD(hipMemGetInfo, (size_t* available, size_t* total), (available, total))
KEEL_FORWARD(hipMalloc, (void** data, size_t bytes), (data, bytes))
KEEL_FORWARD(hipFree, (void* data), (data))
KEEL_FORWARD(hipHostMalloc, (void** data, size_t bytes, unsigned flags), (data, bytes, flags))
KEEL_FORWARD(hipHostFree, (void* data), (data))
KEEL_FORWARD(hipExtMallocWithFlags, (void** data, size_t bytes, unsigned flags),
             (data, bytes, flags))
KEEL_FORWARD(hipHostRegister, (void* data, size_t bytes, unsigned flags), (data, bytes, flags))
KEEL_FORWARD(hipHostUnregister, (void* data), (data))
KEEL_FORWARD(hipHostGetDevicePointer, (void** into, void* data, unsigned flags),
             (into, data, flags))
KEEL_FORWARD(hipIpcGetMemHandle, (hipIpcMemHandle_t* into, void* data), (into, data))
KEEL_FORWARD(hipIpcOpenMemHandle, (void** into, hipIpcMemHandle_t handle, unsigned flags),
             (into, handle, flags))
KEEL_FORWARD(hipIpcCloseMemHandle, (void* data), (data))
KEEL_FORWARD(hipMemcpyAsync,
             (void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream),
             (to, from, bytes, kind, stream))
KEEL_FORWARD(hipMemsetAsync, (void* to, int value, size_t bytes, hipStream_t stream),
             (to, value, bytes, stream))

KEEL_FORWARD(hipStreamCreateWithFlags, (hipStream_t* stream, unsigned flags), (stream, flags))
KEEL_FORWARD(hipStreamDestroy, (hipStream_t stream), (stream))
KEEL_FORWARD(hipStreamSynchronize, (hipStream_t stream), (stream))
KEEL_FORWARD(hipLaunchKernel,
             (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
              hipStream_t stream),
             (kernel, grid, block, arguments, shared_bytes, stream))
KEEL_FORWARD(hipLaunchHostFunc, (hipStream_t stream, hipHostFn_t call, void* data),
             (stream, call, data))
KEEL_FORWARD(__hipPopCallConfiguration,
             (dim3* grid, dim3* block, size_t* shared_bytes, hipStream_t* stream),
             (grid, block, shared_bytes, stream))

KEEL_FORWARD(hipEventCreate, (hipEvent_t* event), (event))
KEEL_FORWARD(hipEventCreateWithFlags, (hipEvent_t* event, unsigned flags), (event, flags))
KEEL_FORWARD(hipEventDestroy, (hipEvent_t event), (event))
KEEL_FORWARD(hipEventRecord, (hipEvent_t event, hipStream_t stream), (event, stream))
KEEL_FORWARD(hipEventSynchronize, (hipEvent_t event), (event))
KEEL_FORWARD(hipEventElapsedTime, (float* milliseconds, hipEvent_t start, hipEvent_t end),
             (milliseconds, start, end))

KEEL_FORWARD(hipStreamBeginCapture, (hipStream_t stream, hipStreamCaptureMode mode), (stream, mode))
KEEL_FORWARD(hipStreamEndCapture, (hipStream_t stream, hipGraph_t* graph), (stream, graph))
KEEL_FORWARD(hipGraphInstantiate,
             (hipGraphExec_t* into, hipGraph_t graph, hipGraphNode_t* culprit, char* log,
              size_t log_bytes),
             (into, graph, culprit, log, log_bytes))
KEEL_FORWARD(hipGraphLaunch, (hipGraphExec_t graph, hipStream_t stream), (graph, stream))
KEEL_FORWARD(hipGraphExecDestroy, (hipGraphExec_t graph), (graph))
KEEL_FORWARD(hipGraphDestroy, (hipGraph_t graph), (graph))
// clang-format on

}  // extern "C"
