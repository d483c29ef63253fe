// Package launch brings ranks to life and ends them: it picks the transport and
// each rank's GPU, and turns one rank's failure into the end of all.
package launch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/sys/nccl"
	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Target is the kind of device to run on. Package comm has the same numbers.
type Target uint8

// The targets.
const (
	DefaultTarget Target = iota
	AutoTarget
	CPU
	CUDA
)

// TargetNames are the values of FERRY_DEVICE, by Target.
var TargetNames = [...]string{"default", "auto", "cpu", "cuda"}

// Threads is the thread level to ask MPI for. Zero leaves it to the environment.
type Threads uint8

// The thread levels.
const (
	Multiple Threads = iota + 1
	Serialized
)

// Config says how to run. Package comm documents the first group of fields.
type Config struct {
	Ranks            int
	Target           Target
	Route            route.Route
	Stream           func(localRank int) (*gpu.Stream, error)
	KeepMPI, MPISums bool
	Logger           *slog.Logger

	// Audit is FERRY_CHECK, and TaskFlags is FERRY_TASK_FLAGS.
	Audit, TaskFlags bool
	// Threads is FERRY_MPI_THREADS.
	Threads Threads

	// The rest is for tests.

	// Goroutines makes the ranks goroutines even under a launcher.
	Goroutines bool
	// First, if not zero, has only that many of a launcher's processes be ranks. The rest wait for them.
	First int
	// Place, if not nil, says where a rank pretends to be, given where it is.
	Place func(rank int, actual transport.Place) transport.Place
	// Driver, if not nil, stands in for CUDA in a process. Its GPUs are closed at the end.
	Driver func(process int) driver.Driver
	// NCCL, if not nil, stands in for that library in a process, given its driver.
	NCCL func(process int, d driver.Driver) (driver.NCCL, error)
	// Copy, if not nil, moves the bulk data of goroutine ranks.
	Copy func(dst, src gpu.Addr, bytes int)
	// NoThread, if not nil, is why goroutine ranks have no thread for the transport of their tasks, as under some MPIs.
	NoThread error
	// Wrap, if not nil, stands between a rank and its transport.
	Wrap func(rank int, t transport.Transport) transport.Transport
	// Shared, if not nil, supplies a rank's shared memory.
	Shared func(rank int) shm.Source
	// Limits, if not nil, replaces the default ones.
	Limits *route.Limits
}

// Body is what each rank runs.
type Body func(context.Context, *group.Comm) error

// Run calls body on every rank.
func Run(ctx context.Context, c Config, body Body) error {
	launch, launched := mpi.Launcher()
	if launched && !c.Goroutines {
		return runMPI(ctx, &c, body)
	}
	if err := c.resolve(); err != nil {
		return fault.In("comm: Run", err)
	}
	if launch.Size == 1 && !c.Goroutines { // a later program of a task gets as many ranks as the first did
		c.Ranks = 1
	}
	return runGoroutines(ctx, &c, body)
}

// resolve checks the options, and fills in those that the environment decides.
func (c *Config) resolve() error {
	if c.Limits == nil {
		c.Limits = &route.DefaultLimits
	}
	// This goes first, as a rank with other wrong options must still start MPI as the rest do.
	if err := fromEnvironment(&c.Threads, "FERRY_MPI_THREADS", "multiple", "serialized"); err != nil {
		return err
	}
	if c.Ranks < 0 || c.Ranks > maxGoroutineRanks {
		return fault.Invalid("Options.Ranks is %d, but must be from 0 to %d", c.Ranks, maxGoroutineRanks)
	}
	if c.Target > CUDA {
		return fault.Invalid("Options.Target is %d, which is no target", c.Target)
	}
	if c.Route != route.Default && !slices.Contains(ForcedRoutes, c.Route) {
		return fault.Invalid("Options.Route is %v, which cannot be forced", c.Route)
	}
	if err := mpi.CheckLaunchMode(); err != nil {
		return fault.Invalid("%w", err)
	}
	return errors.Join(
		fromEnvironment(&c.Target, "FERRY_DEVICE", TargetNames[AutoTarget:]...),
		c.resolveRoute(),
		switchFromEnvironment(&c.Audit, "FERRY_CHECK"),
		switchFromEnvironment(&c.TaskFlags, "FERRY_TASK_FLAGS"),
		resolveTimeout(),
		c.resolveLogger(),
	)
}

// ForcedRoutes is the routes that can be asked for.
var ForcedRoutes = []route.Route{route.Auto, route.Direct, route.Aware, route.Staged, route.NCCL}

func (c *Config) resolveRoute() error {
	if c.Route != route.Default {
		return nil
	}
	var (
		names  []string
		chosen uint8
	)
	for _, r := range ForcedRoutes {
		names = append(names, r.String())
	}
	err := fromEnvironment(&chosen, "FERRY_ROUTE", names...)
	if err == nil {
		c.Route = ForcedRoutes[chosen-1]
	}
	return err
}

// switchFromEnvironment turns an option on if a variable says so.
func switchFromEnvironment(option *bool, variable string) error {
	value := strings.TrimSpace(os.Getenv(variable))
	on, err := strconv.ParseBool(cmp.Or(value, "0"))
	*option = *option || on
	if err != nil {
		return fault.Invalid("%s is %q, but must be 0 or 1", variable, value)
	}
	return nil
}

func (c *Config) resolveLogger() error {
	value := strings.TrimSpace(os.Getenv("FERRY_LOG"))
	if c.Logger != nil || value == "" {
		return nil
	}
	var level slog.Level
	if level.UnmarshalText([]byte(value)) != nil {
		return fault.Invalid("FERRY_LOG is %q, but must be info or debug", value)
	}
	c.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	return nil
}

func resolveTimeout() error {
	value := strings.TrimSpace(os.Getenv("FERRY_TIMEOUT"))
	limit, err := time.ParseDuration(cmp.Or(value, "0"))
	if err != nil {
		limit, err = time.ParseDuration(value + "s")
	}
	if err != nil || limit < 0 {
		return fault.Invalid("FERRY_TIMEOUT is %q, but must be seconds or a duration, such as 30, 90s or 5m", value)
	}
	spin.SetLimit(limit)
	return nil
}

// fromEnvironment sets an option that is zero to one plus the index of a variable's value among names.
func fromEnvironment[T ~uint8](option *T, variable string, names ...string) error {
	if *option != 0 {
		return nil
	}
	value := strings.TrimSpace(os.Getenv(variable))
	for i, name := range names {
		if value == "" || strings.EqualFold(value, name) {
			*option = T(i + 1)
			return nil
		}
	}
	return fault.Invalid("%s is %q, but must be one of %s", variable, value, strings.Join(names, ", "))
}

func (c *Config) shared(rank int) shm.Source {
	if c.Shared == nil {
		return shm.System{}
	}
	return c.Shared(rank)
}

// communicators returns the NCCL of a rank. A driver that stands in for CUDA has none, unless that has a stand-in too.
func (c *Config) communicators(r *route.Router) *ncclcomm.Set {
	return &ncclcomm.Set{Load: func() (driver.NCCL, error) {
		switch {
		case c.NCCL != nil:
			return c.NCCL(int(r.Places[r.Rank].Process), r.Ctx.Driver)
		case c.Driver != nil:
			return nil, errors.New("its GPU is simulated")
		}
		return nccl.Load()
	}}
}

// router completes a rank's configuration, and returns its router.
func (c *Config) router(r route.Config) *route.Router {
	r.Shared, r.Forced, r.Limits = c.shared(r.Rank), c.Route, *c.Limits
	if c.Wrap != nil {
		r.Transport = c.Wrap(r.Rank, r.Transport)
	}
	return route.NewRouter(r)
}
