package plan

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Option is the representation of distributor.Option.
type Option struct {
	types        []exchange.SendType
	allowMissing bool
	pool         *mem.Pool
}

// Options holds Option, and the types that are defined from it.
type Options interface {
	~struct {
		types        []exchange.SendType
		allowMissing bool
		pool         *mem.Pool
	}
}

// SendBy returns the option of a send type or, if Bind is to time them, of several.
func SendBy[T ~uint8](types ...T) (o Option) {
	for _, t := range types {
		o.types = append(o.types, exchange.SendType(t))
	}
	return o
}

// AllowMissing returns the option of that name.
func AllowMissing() Option { return Option{allowMissing: true} }

// WithPool returns the option of that name.
func WithPool(p *mem.Pool) Option { return Option{pool: p} }

// poolOf returns the pool for a constructor's work on the device.
func poolOf[O Options](opts []O, c *group.Comm) (*gpu.Pool, error) {
	for _, o := range slices.Backward(opts) {
		if p := Option(o).pool; p != nil {
			return p.Buffers(c.Stream())
		}
	}
	return nil, nil
}

func allowsMissing[O Options](opts []O) bool {
	return slices.ContainsFunc(opts, func(o O) bool { return Option(o).allowMissing })
}

// sendTypes returns the distinct types that the options ask for.
func sendTypes[O Options](opts []O) (types []exchange.SendType, err error) {
	asked := []exchange.SendType{exchange.Default}
	for _, o := range opts {
		if t := Option(o).types; t != nil {
			asked = t
		}
	}
	for _, t := range asked {
		if t > exchange.NodeAware {
			return []exchange.SendType{exchange.Default}, fault.Invalid("%v is not a send type", t)
		}
		if !slices.Contains(types, t) {
			types = append(types, t)
		}
	}
	return types, nil
}
