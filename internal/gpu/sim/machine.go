// Package sim is a simulated GPU that is as unforgiving as the CUDA rules allow,
// so that a machine without a GPU catches a missing synchronisation.
//
// Its streams run late: work runs only when something that is ordered after it
// is waited for. Its memory has addresses that fault on the host, starts as
// garbage, and is checked at every access. Its addresses are reused.
// While a stream waits for another rank, nothing that was queued later in its context runs.
package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// Machine is a node with GPUs, which several simulated processes share.
type Machine struct {
	gpus int
	base uintptr // of its device addresses
	name uint64  // tells its IPC handles from those of machines in other real processes

	mu      sync.Mutex
	random  *rand.Rand
	pace    Pace
	busy    []*stream // those that may have work, if the pace is ever early
	handles uintptr
	regions []*region // by address
	streams map[uintptr]*stream
	events  map[uintptr]*event
	modules map[uintptr]string
	kernels map[uintptr]launcher
	graphs  map[uintptr]*graph // executable or not
	cliques []*clique
	waits
	counts   Counts
	isolated map[int]bool // by process
	fault    error
	failures func(process int, call string) error
}

// Counts says what a machine has done and what it holds.
type Counts struct {
	Launches, Copies int
	// Syncs counts the calls that would block the host: waits for a whole context, and copies from host to host.
	Syncs int
	// Allocations, Streams, Events, Modules and Graphs count what is live. Imports and registrations are allocations.
	Allocations, Streams, Events, Modules, Graphs int
	// Communicators counts those of NCCL that are live, and Connections the ends that all have had.
	Communicators, Connections int
	DeviceBytes                int
}

var machines atomic.Uint64

// New returns a machine. The seed decides how late its streams run.
func New(gpus int, seed uint64) *Machine {
	return &Machine{
		gpus:    gpus,
		name:    rand.Uint64(),
		base:    1<<62 + uintptr(machines.Add(1)%(1<<20))<<40,
		random:  rand.New(rand.NewPCG(seed, 0)),
		pace:    Pace{Late: 4},
		handles: 0x100,
		streams: map[uintptr]*stream{},
		events:  map[uintptr]*event{},
		modules: map[uintptr]string{},
		kernels: map[uintptr]launcher{},
		graphs:  map[uintptr]*graph{},
		waits:   waits{patience: patience},
	}
}

// Pace says when streams run.
type Pace struct {
	// Late is how many queries it takes, on average, until the work that they ask about runs. It starts as 4.
	Late int
	// Early, if not zero, is how many driver calls it takes, on average, until some stream runs work unasked.
	Early int
}

// SetPace changes the machine's pace.
func (m *Machine) SetPace(p Pace) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pace = Pace{Late: max(1, p.Late), Early: p.Early}
}

// Counts returns the machine's counters.
func (m *Machine) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.counts
	c.Allocations, c.Streams, c.Events, c.Modules = len(m.regions), len(m.streams), len(m.events), len(m.modules)
	c.Graphs = len(m.graphs)
	return c
}

// Fault returns the first breach of the CUDA rules. After one, every call fails.
func (m *Machine) Fault() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.fault
}

// Inject makes a call fail whenever f, given the number of the process and the
// name of the method, returns an error. A nil f ends that.
func (m *Machine) Inject(f func(process int, call string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures = f
}

func (m *Machine) breach(format string, args ...any) error {
	if m.fault == nil {
		m.fault = fmt.Errorf("simulated GPU: "+format, args...)
	}
	return m.fault
}

func (m *Machine) handle() uintptr {
	m.handles += 0x10
	return m.handles
}

// Process returns the driver of a new process, which shares no address with others.
func (m *Machine) Process(number int) driver.Driver {
	return &process{m: m, number: number, primary: map[int]*context{}, contexts: map[uintptr]*context{}}
}

// MachineOf returns the machine that a driver runs on, or nil if it is not simulated.
func MachineOf(d driver.Driver) *Machine {
	if p, ok := d.(*process); ok {
		return p.m
	}
	return nil
}

type process struct {
	m        *Machine
	number   int
	primary  map[int]*context
	contexts map[uintptr]*context
}

// call runs a driver call under the machine's lock.
func call[T any](p *process, name string, f func() (T, error)) (result T, err error) {
	m := p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	err = m.fault
	if err == nil && m.failures != nil {
		err = m.failures(p.number, name)
	}
	if err != nil {
		return result, err
	}
	m.creep()
	result, err = f()
	if err == nil {
		err = m.fault
	}
	return result, err
}

func (p *process) do(name string, f func() error) error {
	_, err := call(p, name, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

func (p *process) Count() (int, error) { return p.m.gpus, nil }

func (p *process) Open(ordinal int) (driver.Context, error) {
	return call(p, "Open", func() (driver.Context, error) {
		if p.primary[ordinal] == nil {
			p.primary[ordinal] = p.newContext(ordinal)
			p.primary[ordinal].isPrimary = true
		}
		return p.primary[ordinal], nil
	})
}

func (p *process) Adopt(handle uintptr) (driver.Context, error) {
	return call(p, "Adopt", func() (driver.Context, error) {
		if c := p.contexts[handle]; c != nil {
			return c, nil
		}
		return nil, errors.New("invalid device context")
	})
}

type context struct {
	*process
	id        uintptr
	ordinal   int
	isPrimary bool
	peers     map[*context]bool
	legacy    *stream   // the default stream
	queues    []*stream // all that may have work, destroyed or not

	// waiting says, by its number, whether unfinished live work has started to wait for another rank, and freeing counts the frees under way.
	waiting map[uint64]bool
	freeing int
	// captures holds those under way, and relaxed counts the calls of Relaxed.
	captures []*graph
	relaxed  int
}

func (p *process) newContext(ordinal int) *context {
	c := &context{process: p, id: p.m.handle(), ordinal: ordinal, peers: map[*context]bool{}, waiting: map[uint64]bool{}}
	c.legacy = c.newStream()
	p.contexts[c.id] = c
	return c
}

func (c *context) NewContext() (handle uintptr, destroy func() error, err error) {
	handle, err = call(c.process, "NewContext", func() (uintptr, error) { return c.newContext(c.ordinal).id, nil })
	return handle, func() error {
		return c.do("DestroyContext", func() error {
			delete(c.contexts, handle)
			return nil
		})
	}, err
}

func (c *context) Info() driver.Info {
	return driver.Info{Handle: c.id, Ordinal: c.ordinal, Primary: c.isPrimary, Multiprocessors: multiprocessors, Name: "simulated GPU", UUID: [16]byte{1, byte(c.ordinal)}}
}

func (c *context) EnablePeer(peer driver.Context) error {
	return c.do("EnablePeer", func() error {
		other, ok := peer.(*context)
		if !ok || other.process != c.process || other.ordinal == c.ordinal {
			return errors.New("peer access is not supported between these two contexts")
		}
		c.peers[other] = true
		return nil
	})
}

func (c *context) Close() error { return nil }
