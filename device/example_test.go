package device_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
)

// The same code runs on a GPU and, where there is none, on the CPU.
func ExampleOpen() {
	d, err := device.Open(0)
	if errors.Is(err, device.ErrNoGPU) {
		d = device.CPU()
	} else if err != nil {
		log.Fatal(err)
	}
	s, _ := d.NewStream()
	v, _ := buffers.Upload(s, []float64{1, 2, 3})
	values, err := buffers.Download(context.Background(), s, v.Slice(0, 1, 3))
	fmt.Println(values, errors.Join(err, v.Free(), s.Close(), d.Close()))
	// Output: [2 3] <nil>
}

// An event makes one stream wait for another, while the host goes on.
func ExampleStream_Await() {
	d := device.CPU()
	producer, _ := d.NewStream()
	consumer, _ := d.NewStream()
	zeroed, _ := d.NewEvent()

	v, _ := buffers.New[int](producer, 2)
	if err := errors.Join(producer.Record(zeroed), consumer.Await(zeroed)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(buffers.Download(context.Background(), consumer, v))
	// Output: [0 0] <nil>
}
