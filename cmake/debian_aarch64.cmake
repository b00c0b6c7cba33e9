# Cross-compiles for 64-bit Arm with Debian's compiler, and runs the result under QEMU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc) # GoogleTest's project asks for one
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
# g++ notes every argument that versions before 10 passed differently.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

# Only fmt's headers are used, so the host's package serves.
file(GLOB CMAKE_PREFIX_PATH /usr/lib/*/cmake/fmt)
