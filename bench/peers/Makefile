# Builds the peers' benchmark programs. docs/bench.md describes them.
#
#   make BUILD=DIR [PREFIX=DIR] [MPICC=COMMAND MPICXX=COMMAND] [CUDA_HOME=DIR] [CUDA_ARCH=ARCH] PROGRAM...
#
#   mpi, fftw, tpetra                            for the host, on the system's packages and with MPICC and MPICXX
#   petscsf, petsc_cg                            for the host, on PREFIX
#   petscsf_cuda, petsc_cg_cuda                  for a GPU, on PREFIX
#   mpi_cuda, alltoall_transpose                 the same
#   nccl                                         for a GPU, on PREFIX and NCCL_HOME
#   cub_sort, tasks                              for a GPU, with no MPI
#
#   BUILD       receives the programs
#   PREFIX      holds include/ and lib/ of PETSc and of its MPI; for a GPU both are built for CUDA
#   NCCL_HOME   holds include/ and lib/ of NCCL
#   CUDA_HOME   the CUDA toolkit; by default that of the nvcc on PATH, or else the toolkit's standard place
#   CUDA_ARCH   nvcc's -arch; by default that of this machine's GPU

$(if $(BUILD),,$(error set BUILD to the output folder))

MPICC ?= mpicc
MPICXX ?= mpicxx
TRILINOS_INCLUDE ?= /usr/include/trilinos
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))) /usr/local/cuda
CUDA_ARCH ?= native
CFLAGS ?= -O3 -march=native -Wall -Wextra
CXXFLAGS ?= -O3 -march=native -DNDEBUG
NVCC ?= $(firstword $(wildcard $(CUDA_HOME:=/bin/nvcc)) nvcc)

out := $(abspath $(BUILD))
prefix = $(if $(PREFIX),$(abspath $(PREFIX)),$(error set PREFIX to the folder that holds include/ and lib/ of MPI and PETSc))
no_bindings := -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX

# NVIDIA's installers and conda lay the toolkit out differently.
cuda_roots = $(foreach home,$(abspath $(CUDA_HOME)),$(home) $(wildcard $(home)/targets/*))
cuda_lib = $(or $(dir $(firstword $(wildcard $(cuda_roots:=/lib64/libcudart.so) $(cuda_roots:=/lib/libcudart.so)))),\
	$(error no CUDA runtime under $(strip $(CUDA_HOME)): set CUDA_HOME))
cuda_include = $(addprefix -isystem ,$(dir $(firstword $(wildcard $(cuda_roots:=/include/cuda_runtime_api.h)))))

# PETSc's own dependencies (BLAS, cuBLAS) need only be found at run time. The old kind of run path, unlike the new,
# serves them too.
on_prefix = -L$(prefix)/lib -Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$(prefix)/lib $(LDFLAGS) -lmpi -lm
on_cuda = $(on_prefix) -L$(cuda_lib) -Wl,-rpath,$(cuda_lib) -lcudart -lstdc++

programs := mpi fftw tpetra petscsf petscsf_cuda petsc_cg petsc_cg_cuda mpi_cuda alltoall_transpose nccl cub_sort tasks
.PHONY: $(programs)
$(programs): %: $(out)/%

# An object is compiled for the system's MPI or for that of PREFIX.
system_objects = $(1:%=$(out)/system/%.o)
prefix_objects = $(1:%=$(out)/prefix/%.o)
exchanges := harness exchange patterns
by_hand := mpi values messages migrate
headers := $(wildcard *.h) Makefile

$(out)/system/%.o: %.c $(headers)
	@mkdir -p $(@D)
	$(MPICC) -std=gnu11 $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(out)/system/%.o: %.cpp $(headers)
	@mkdir -p $(@D)
	$(MPICXX) -std=c++14 -isystem $(TRILINOS_INCLUDE) $(no_bindings) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ $<

$(out)/prefix/%.o: %.c $(headers)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -isystem $(prefix)/include $(cuda_include) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(out)/prefix/%.o: %.cu $(headers)
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 -arch=$(CUDA_ARCH) -isystem $(prefix)/include $(no_bindings) $(NVCCFLAGS) -c -o $@ $<

$(out)/mpi: $(call system_objects,$(by_hand) $(exchanges) memory_host)
	$(MPICC) -o $@ $^ $(LDFLAGS) -lm

$(out)/fftw: $(call system_objects,fftw harness memory_host)
	$(MPICC) -o $@ $^ $(LDFLAGS) -lfftw3_mpi -lfftw3 -lm

$(out)/tpetra: $(call system_objects,tpetra $(exchanges) memory_host)
	$(MPICXX) -o $@ $^ $(LDFLAGS) $(addprefix -ltrilinos_,tpetra tpetraclassic teuchoskokkoscomm teuchoskokkoscompat \
		teuchoscomm teuchosparameterlist teuchoscore kokkoscore)

$(out)/petscsf: $(call prefix_objects,petscsf hexes $(exchanges) memory_host)
	$(CC) -o $@ $^ -lpetsc $(on_prefix)

$(out)/petscsf_cuda: $(call prefix_objects,petscsf hexes $(exchanges) memory_cuda)
	$(CC) -o $@ $^ -lpetsc $(on_cuda)

$(out)/petsc_cg: $(call prefix_objects,petsc_cg harness memory_host)
	$(CC) -o $@ $^ -lpetsc $(on_prefix)

$(out)/petsc_cg_cuda: $(call prefix_objects,petsc_cg harness memory_cuda)
	$(CC) -o $@ $^ -lpetsc $(on_cuda)

$(out)/mpi_cuda: $(call prefix_objects,$(by_hand) $(exchanges) memory_cuda)
	$(CC) -o $@ $^ $(on_cuda)

$(out)/alltoall_transpose: $(call prefix_objects,alltoall_transpose harness memory_cuda)
	$(CC) -o $@ $^ $(on_cuda)

$(out)/prefix/nccl.o: NVCCFLAGS += -isystem $(NCCL_HOME)/include
$(out)/nccl: $(call prefix_objects,nccl harness memory_cuda)
	$(CC) -o $@ $^ $(NCCL_HOME)/lib/libnccl.so.2 -Wl,-rpath,$(NCCL_HOME)/lib $(on_cuda)

$(out)/cub_sort: cub_sort.cu Makefile
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 -arch=$(CUDA_ARCH) $(NVCCFLAGS) -o $@ $<

$(out)/tasks: tasks/main.cu $(wildcard tasks/*.h) Makefile
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 -arch=$(CUDA_ARCH) $(NVCCFLAGS) -o $@ $< -lpthread
