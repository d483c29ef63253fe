package comm

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
)

// Target is the kind of device that ranks run on.
type Target uint8

const (
	// TargetDefault follows FERRY_DEVICE (auto, cpu or cuda), and without that is TargetAuto.
	TargetDefault Target = iota
	// TargetAuto is a GPU where there is one, and otherwise the CPU. A driver that fails is an error.
	TargetAuto
	// TargetCPU never opens a GPU.
	TargetCPU
	// TargetCUDA is a GPU; having none is an error.
	TargetCUDA
)

// String returns the target as FERRY_DEVICE spells it.
func (t Target) String() string {
	if int(t) < len(launch.TargetNames) {
		return launch.TargetNames[t]
	}
	return "Target(" + strconv.Itoa(int(t)) + ")"
}

// MarshalText returns the same as String.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what String returns, in either case, so a Target can be a [flag.TextVar].
func (t *Target) UnmarshalText(text []byte) error { return parse(t, TargetCUDA, "target", text) }

// Route is a way for data to go from one rank to another.
type Route uint8

const (
	// RouteDefault follows FERRY_ROUTE (auto, direct, aware, staged or nccl), and without that is RouteAuto.
	RouteDefault Route = iota
	// RouteAuto picks the best route for each peer.
	RouteAuto
	// RouteDirect reaches the peer's memory: in the same process, by CUDA IPC or by shared memory.
	RouteDirect
	// RouteAware hands device memory to a CUDA-aware MPI.
	RouteAware
	// RouteStaged goes through host buffers, and is always possible.
	RouteStaged
	// RouteSelf is the route from a rank to itself. It is reported, never forced.
	RouteSelf
	// RouteNCCL has NCCL move the device data of tasks and bound exchanges. All else then goes as with RouteAuto.
	RouteNCCL
)

// String returns the route as FERRY_ROUTE spells it.
func (r Route) String() string { return route.Route(r).String() }

// MarshalText returns the same as String.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String returns, in either case, so a Route can be a [flag.TextVar].
func (r *Route) UnmarshalText(text []byte) error { return parse(r, RouteNCCL, "route", text) }

// parse sets value to the constant, from zero to last, that text names.
func parse[T interface {
	~uint8
	String() string
}](value *T, last T, what string, text []byte) error {
	var names []string
	for v := range last + 1 {
		if strings.EqualFold(v.String(), string(text)) {
			*value = v
			return nil
		}
		names = append(names, v.String())
	}
	return fault.Invalid("comm: the %s is %q, but must be one of %s", what, text, strings.Join(names, ", "))
}

// Options says how to run. The zero value suits most programs.
type Options struct {
	// Ranks is the number of goroutine ranks when no launcher started the
	// program. Zero means one, and a lone rank runs on the caller's goroutine.
	Ranks int
	// Target picks the device. A rank takes the GPU whose number is its rank on
	// the node, as the launcher counts, modulo the number of GPUs that it sees.
	Target Target
	// Route forces a route for the data of views; it is the same on all ranks.
	// Where it cannot work the error is ErrRoute, never a fall-back. What Ferry
	// sends for itself, plain Go values and small reductions are exempt.
	Route Route
	// Stream, if not nil, supplies a rank's stream and with it the device, given
	// its number on its node. Target is then ignored. Run may call it before MPI has started.
	// The stream stays the caller's to close.
	Stream func(localRank int) (*device.Stream, error)
	// KeepMPI leaves running an MPI that Run started, so that Run can be
	// repeated. A later Run without it finalises MPI, and so does Finalize.
	KeepMPI bool
	// MPISums hands Allreduce, Iallreduce and Reduce with op.Sum, on elements of
	// 4 bytes or more, to MPI's own reduction, which some networks speed up. The
	// bits then depend on the MPI, and nothing checks that the ranks agree on the
	// type, length, op and root. A sum that some rank will never join stops the run.
	// It is the same on all ranks.
	MPISums bool
	// Logger, if not nil, takes Ferry's decisions, with the rank among their
	// attributes: at slog.LevelInfo the device, each bound message's route with its
	// reason, and the results of tuning; at slog.LevelDebug also the route of each
	// unbound message that is too long to ride in its header. Its handler must not
	// call Ferry. Without one, FERRY_LOG=info or debug logs to the standard error.
	Logger *slog.Logger
}

func (o Options) config() launch.Config {
	c := launch.Config{Ranks: o.Ranks, Target: launch.Target(o.Target), Route: route.Route(o.Route), KeepMPI: o.KeepMPI, MPISums: o.MPISums}
	c.Logger = o.Logger
	if o.Stream != nil {
		c.Stream = func(localRank int) (*gpu.Stream, error) {
			s, err := o.Stream(localRank)
			return (*gpu.Stream)(s), err
		}
	}
	return c
}

// Run calls fn on every rank: once under mpirun or srun, and otherwise on
// o.Ranks goroutines. FERRY_LAUNCH (auto, mpi or goroutines) overrides that choice.
// It is collective, and returns when all ranks have finished; the Comm, and all
// that was made on it, ends then. Run finalises only an MPI that it started.
// It asks for MPI_THREAD_MULTIPLE, unless FERRY_MPI_THREADS is serialized, and calls
// MPI from any thread whatever it is granted: below that level, one call at a time.
//
// An error or panic that leaves fn on one rank ends them all. Goroutine ranks get
// [ErrAborted] from their waits and a canceled context, and Run returns the first
// error. An MPI job prints the error, once, and aborts. A rank that returns nil
// serves the others until they have returned too; their waits for what it never
// started fail with [ErrMismatch].
func Run(ctx context.Context, o Options, fn func(context.Context, *Comm) error) error {
	if fn == nil {
		return fault.Invalid("comm: Run: the function is nil")
	}
	return launch.Run(ctx, o.config(), func(ctx context.Context, c *group.Comm) error { return fn(ctx, (*Comm)(c)) })
}

// Finalize finalises an MPI that a Run with KeepMPI left running, and otherwise
// does nothing. It is collective over all processes.
func Finalize() error { return fault.In("comm: Finalize", launch.Finalize()) }

// FromMPI duplicates a communicator of a program that runs MPI itself, given the
// integer from MPI_Comm_c2f. It is collective over that communicator, which must
// not be an intercommunicator. o.Ranks and o.KeepMPI are ignored.
//
// If ctx ends on one rank, that is an error on all that arrive within two seconds.
// A rank that a driver or MPI failure stops gives the others [ErrAborted]; ending the
// job is the program's to do.
//
// Ferry's messages never meet the program's. Below MPI_THREAD_MULTIPLE, Ferry
// makes one MPI call at a time, on the caller's thread; the program must then not
// call MPI while a call of Ferry's is running. Unless FERRY_MPI_THREADS is serialized,
// a context then does not end a Split, or the making of an Alltoall or Neighbor plan,
// once all ranks are in it. What Close cannot release without waiting is released
// during later calls, or by MPI_Finalize; so keep a CUDA context that came through
// o.Stream until then.
//
// A Go program that calls MPI_Finalize itself should end by C's exit. MPICH 5 takes
// leave of its launcher in an atexit function, which Go's own exit does not run,
// and the launcher then kills the other ranks.
func FromMPI(ctx context.Context, handle int, o Options) (*Comm, error) {
	c, err := launch.FromMPI(ctx, handle, o.config())
	return (*Comm)(c), fault.In("comm: FromMPI", err)
}
