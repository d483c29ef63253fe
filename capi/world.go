//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/sys/cuda"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// adapt catches up with what the program has done to its process since Go was loaded.
func adapt() error {
	adapting.Lock()
	defer adapting.Unlock()
	spin.Embed()
	C.process_adapt_signals()
	return copyEnvironment()
}

var adapting sync.Mutex

// copyEnvironment brings Go's copy of the environment up to date. It writes only what differs, as Go writes through to C.
func copyEnvironment() (err error) {
	current := map[string]string{}
	for p := C.process_environment(); p != nil && *p != nil; p = (**C.char)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p))) {
		name, value, _ := strings.Cut(C.GoString(*p), "=")
		if _, twice := current[name]; !twice && name != "" {
			current[name] = value
		}
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, kept := current[name]; !kept {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range current {
		if old, known := os.LookupEnv(name); !known || old != value {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}

// choice is the options of a new world, and the GPU that they have opened, if any.
type choice struct {
	comm.Options
	device *device.Device
	stream *device.Stream
}

// choose reads the options. It leaves a failure for Options.Stream to return, so that all ranks hear of it.
func choose(o *C.const_options, made *handle) *choice {
	c := new(choice)
	err := cmp.Or(adapt(), present("the pointer for the new Comm", made))
	if err == nil {
		err = c.read(o)
	}
	if err == nil && c.device != nil {
		c.stream, err = c.device.NewStream()
	}
	if err != nil || c.stream != nil {
		c.Stream = func(int) (*device.Stream, error) { return c.stream, err }
	}
	return c
}

func (c *choice) read(o *C.const_options) (err error) {
	if o == nil {
		o = &C.const_options{size: C.sizeof_ferry_options}
	}
	if err := sized("options", o); err != nil {
		return err
	}
	c.Route, err = enum("the route", o.route, comm.RouteNCCL)
	if err != nil {
		return err
	}
	if o.device >= C.FERRY_DEVICE_GPU0 {
		c.device, err = device.Open(int(o.device - C.FERRY_DEVICE_GPU0))
		return err
	}
	c.Target, err = enum("the device", o.device, comm.TargetCUDA)
	if current := cuda.Current(); err == nil && current != 0 && !launch.OnCPU(launch.Target(c.Target)) {
		c.device, err = device.Adopt(current)
	}
	return err
}

func (c *choice) release() error { return errors.Join(c.stream.Close(), c.device.Close()) }

// world is the Run behind ferry_comm_world. Its function only waits for ferry_finalize, as any thread may use its Comm.
var world struct {
	sync.Mutex
	comm    *comm.Comm
	streams *streams
	leave   chan struct{}
	result  chan error
}

func startWorld(c *choice) error {
	joined, leave, result := make(chan *comm.Comm), make(chan struct{}), make(chan error)
	go func() {
		result <- comm.Run(context.Background(), c.Options, func(_ context.Context, all *comm.Comm) error {
			joined <- all
			<-leave
			return nil
		})
	}()
	select {
	case err := <-result:
		return errors.Join(err, c.release())
	case world.comm = <-joined:
	}
	world.leave, world.result = leave, result
	s, err := newStreams(world.comm.Stream(), c.release)
	world.streams = s.retain()
	return err
}

//export goCommWorld
func goCommWorld(o *C.const_options, made *handle) C.int {
	return call(func(context.Context) error {
		world.Lock()
		defer world.Unlock()
		if world.comm == nil {
			if err := startWorld(choose(o, made)); err != nil {
				return err
			}
		}
		return issueComm(made, world.streams, world.comm.World(), world.streams.standard)
	})
}

//export goFinalize
func goFinalize() C.int {
	return call(func(context.Context) error {
		world.Lock()
		defer world.Unlock()
		if world.comm == nil {
			return nil
		}
		world.comm = nil
		close(world.leave)
		return cmp.Or(<-world.result, world.streams.drop())
	})
}

//export goCommFromMPI
func goCommFromMPI(communicator C.int, o *C.const_options, made *handle) C.int {
	return call(func(context.Context) error {
		chosen := choose(o, made)
		c, err := comm.FromMPI(context.Background(), int(communicator), chosen.Options)
		if err != nil {
			return cmp.Or(err, chosen.release())
		}
		s, err := newStreams(c.Stream(), chosen.release)
		if err != nil {
			return errors.Join(err, c.Close(), chosen.release())
		}
		return issueComm(made, s, c, s.standard)
	})
}

//export goAbort
func goAbort(message *C.const_char) { launch.Abort(errors.New(C.GoString(message))) }
