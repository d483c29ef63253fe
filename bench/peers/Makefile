# Builds the peers' benchmark programs.
#
#   make PREFIX=DIR BUILD=DIR [CUDA_HOME=DIR] [CUDA_ARCH=ARCH] [petscsf_ring] [alltoall_transpose]
#
#   PREFIX      holds include/ and lib/ of a CUDA-aware MPI and, for petscsf_ring, of PETSc for CUDA
#   BUILD       receives the programs
#   CUDA_HOME   the CUDA toolkit; by default that of the nvcc on PATH, or else the toolkit's standard place
#   CUDA_ARCH   nvcc's -arch; by default that of this machine's GPU

$(if $(PREFIX),,$(error set PREFIX to the folder that holds include/ and lib/ of MPI and PETSc))
$(if $(BUILD),,$(error set BUILD to the output folder))

CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))) /usr/local/cuda
CUDA_ARCH ?= native
CFLAGS ?= -O2 -Wall -Wextra
NVCC ?= $(firstword $(wildcard $(CUDA_HOME:=/bin/nvcc)) nvcc)

# NVIDIA's installers and conda lay the toolkit out differently.
cuda_roots := $(foreach home,$(abspath $(CUDA_HOME)),$(home) $(wildcard $(home)/targets/*))
cuda_include := $(dir $(firstword $(wildcard $(cuda_roots:=/include/cuda_runtime_api.h))))
cuda_lib := $(dir $(firstword $(wildcard $(cuda_roots:=/lib64/libcudart.so) $(cuda_roots:=/lib/libcudart.so))))
$(if $(and $(cuda_include),$(cuda_lib)),,$(error no CUDA runtime under $(strip $(CUDA_HOME)): set CUDA_HOME))

lib := $(abspath $(PREFIX))/lib

# PETSc's own dependencies (BLAS, cuBLAS) need only be found at run time. The old kind of run path, unlike the new,
# serves them too.
link_flags := -L$(lib) -L$(cuda_lib) -Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$(lib):$(cuda_lib)

programs := petscsf_ring alltoall_transpose

.PHONY: all $(programs)
all: $(programs)
$(programs): %: $(abspath $(BUILD))/%

$(abspath $(BUILD))/petscsf_ring: petscsf_ring.c Makefile
	mkdir -p $(@D)
	$(CC) -std=gnu11 -isystem $(PREFIX)/include -isystem $(cuda_include) $(CPPFLAGS) $(CFLAGS) -o $@ $< \
		$(link_flags) $(LDFLAGS) -lpetsc -lmpi -lcudart -lm

$(abspath $(BUILD))/alltoall_transpose: alltoall_transpose.cu Makefile
	mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 -arch=$(CUDA_ARCH) -isystem $(PREFIX)/include -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX \
		$(NVCCFLAGS) -o $@ $< -L$(lib) -Xlinker --allow-shlib-undefined,--disable-new-dtags,-rpath,$(lib) -lmpi
