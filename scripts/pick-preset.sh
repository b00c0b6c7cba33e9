#!/usr/bin/env bash
# Prints the build preset that suits this machine: cuda, hip or release.
if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
  if command -v nvcc >/dev/null || [ -x /usr/local/cuda/bin/nvcc ]; then
    echo cuda
    exit
  fi
  echo "There is an NVIDIA card but no CUDA toolkit (nvcc), so this build is for the CPU." >&2
elif [ -e /dev/kfd ]; then
  echo hip
  exit
fi
echo release
