package mpi

import (
	"fmt"
	"os"
)

// gpuSupportCUDA is MPICH's MPIX_GPU_SUPPORT_CUDA.
const gpuSupportCUDA = 0

// answer is what the library said to a question that not every library takes.
type answer uint8

const (
	unanswered answer = iota
	no
	yes
)

func answerOf(b bool) answer {
	if b {
		return yes
	}
	return no
}

// CUDAAware reports whether point-to-point calls take CUDA device addresses. In doubt it says no.
// Either way, why is a short clause for users. MPI must be running.
func (l *Library) CUDAAware() (ok bool, why string) {
	s := l.CUDASupport()
	return s.Aware, s.Why
}

// CUDASupport is the verdict of CUDAAware, and what it rests on.
type CUDASupport struct {
	Aware bool
	Why   string
	// Evidence has a clause for each question that the library takes. It is empty if there is none.
	Evidence []string
}

// CUDASupport asks the library about CUDA. MPI must be running.
func (l *Library) CUDASupport() (s CUDASupport) {
	locked, err := l.enter(fnQueryThread)
	if err != nil {
		return CUDASupport{Why: l.name + " is not running"}
	}
	defer l.leave(locked)

	heard := func(source string, b bool) answer {
		s.Evidence = append(s.Evidence, fmt.Sprintf("%s is %t", source, b))
		return answerOf(b)
	}
	var query, enabled answer
	if fn := dlsym("MPIX_Query_cuda_support"); fn != 0 {
		query = heard("MPIX_Query_cuda_support()", cInt(invoke(newFrame(fn, 0)).value) != 0)
	} else if fn := dlsym("MPIX_GPU_query_support"); fn != 0 {
		r := invoke(newFrame(fn, 1, gpuSupportCUDA))
		query = heard("MPIX_GPU_query_support(CUDA)", cInt(r.value) == 0 && r.out[0] != 0)
	}
	if addr := dlsym("opal_cuda_support"); addr != 0 {
		enabled = heard("opal_cuda_support", peek(addr, 1)[0] != 0) // a C bool
	}
	s.Aware, s.Why = judgeCUDA(l.name, query, enabled, os.Getenv)
	return s
}

// judgeCUDA decides from the library's own query, and from whether Open MPI's run-time switch is
// enabled: in Open MPI 4.1 the query tells only how the library was built.
func judgeCUDA(name string, query, enabled answer, env environment) (ok bool, why string) {
	cray := isCray(name)
	switch {
	case cray && env(craySwitch) != "1":
		return false, name + " needs MPICH_GPU_SUPPORT_ENABLED=1 for CUDA support"
	case query == no:
		return false, name + " reports no CUDA support"
	case cray:
		return true, name + " runs with MPICH_GPU_SUPPORT_ENABLED=1"
	case query == unanswered:
		return false, name + " does not say whether it supports CUDA"
	case enabled == no:
		return false, name + " has its CUDA support turned off (set OMPI_MCA_opal_cuda_support=true)"
	}
	return true, name + " reports CUDA support"
}

// WithCUDA returns a copy of c that has a CUDA context current in Split, Graph and Free, and while
// its requests are started, tested and cancelled: any of those calls can advance a transfer of
// device memory, on any communicator. A context belongs to a thread, and goroutines move, so it is
// pushed and popped inside the same C call. Communicators made from the copy don't inherit this.
func (c Comm) WithCUDA(context CUDAContext) Comm {
	c.cuda = context
	return c
}
